// Prints the digit in a plain PGM image: read_digit < digit.pgm

#include <algorithm>
#include <iostream>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

#include "lenet.h"

static int fail(const char *reason) {
    std::cerr << "read_digit: " << reason << '\n';
    return 1;
}

int main() {
    std::string format;
    int64_t width = 0, height = 0, white = 0;
    std::cin >> format >> width >> height >> white;
    std::vector<float> pixels(std::istream_iterator<float>(std::cin), {});
    if (format != "P2" || int64_t(pixels.size()) != width * height) return fail("no plain PGM");

    lenet_net *opened;
    if (int status = lenet_open(&opened, nullptr, 1)) return fail(lenet_error(status));
    std::unique_ptr<lenet_net, void (*)(lenet_net *)> net(opened, lenet_close);

    const int64_t shape[] = {1, 1, height, width};
    lenet_tensor image{pixels.data(), 4, shape}, prob;
    if (lenet_run(net.get(), &image, &prob)) return fail(lenet_last_error(net.get()));

    std::cout << std::max_element(prob.data, prob.data + prob.shape[1]) - prob.data << '\n';
}
