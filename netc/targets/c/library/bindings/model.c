#include "model.h"

EXPORT int open_model(Net **net, const Model *(*model)(void), Fetch *fetch) {
    return net_create(net, model(), &(Reader){.fetch = fetch}, NULL);
}

EXPORT void close_model(Net *net) { net_destroy(net); }

EXPORT int run_model(Net *net, ThreadPool *pool, const Tensor *inputs, Tensor *outputs) {
    return forward(net, pool, inputs, outputs);
}

EXPORT const char *text_of(int status) { return status_text(status); }
EXPORT const char *complaint_of(const Net *net) { return net->complaint; }
EXPORT void time_steps(Net *net) { net->is_timed = 1; }
EXPORT const double *seconds_of(const Net *net) { return net->seconds; }
