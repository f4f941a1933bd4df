// Prints the digit in a plain PGM image of any size: read_digit < digit.pgm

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
    int width = 0, height = 0, white = 0;
    std::cin >> format >> width >> height >> white;
    std::vector<uint8_t> pixels(std::istream_iterator<int>(std::cin), {});
    if (format != "P2" || white != 255 || int64_t(pixels.size()) != int64_t(width) * height)
        return fail("no plain PGM of 256 levels");

    lenet_net *opened;
    if (int status = lenet_open(&opened, nullptr, 1)) return fail(lenet_error(status));
    std::unique_ptr<lenet_net, void (*)(lenet_net *)> net(opened, lenet_close);

    const lenet_frame frame{pixels.data(), width, height, width, lenet_grey};
    lenet_tensor image, prob;
    if (lenet_prepare(net.get(), 0, &frame, 1, 0, 0, &image) || lenet_run(net.get(), &image, &prob))
        return fail(lenet_last_error(net.get()));

    std::cout << std::max_element(prob.data, prob.data + prob.shape[1]) - prob.data << '\n';
}
