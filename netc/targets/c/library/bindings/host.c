/* What all the models of a process share. */

#include "../isa.h"
#include "../thread_pool.h"
#include "export.h"

EXPORT const char *best_isa_name(void) { return isa_name(best_isa()); }

/* On failure, the old pool stays. */
EXPORT int replace_pool(ThreadPool **pool, int threads) {
    ThreadPool *made;
    TRY(create_pool(&made, threads));
    destroy_pool(*pool);
    *pool = made;
    return OK;
}

EXPORT void close_pool(ThreadPool *pool) { destroy_pool(pool); }
EXPORT int count_threads(const ThreadPool *pool) { return pool_size(pool); }
