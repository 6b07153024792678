#include <muster/collectives.h>

#include <iostream>

namespace dist = muster::dist;

int main() {
  dist::spawn({.processesPerNode = 2}, [](int) {
    const int64_t sum = dist::world().allReduce(2 * dist::rank() + 1);
    dist::oneRankOnly([&] { std::cout << "the sum is " << sum << '\n'; })();
  });
}
