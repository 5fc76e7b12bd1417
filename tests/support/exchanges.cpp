#include "support/exchanges.h"

#include "support/assertions.h"

namespace verbena::test {

void send_each_size(const Endpoint& sender, std::span<const std::uint32_t> sizes,
                    const Channel& to_receiver) {
  for (const std::uint32_t size : sizes) {
    to_receiver.await();
    EXPECT_EQ(sender.execute({.opcode = IBV_WR_SEND_WITH_IMM,
                              .local = {sender.stage(pattern(size, size))},
                              .immediate = ~size}),
              IBV_WC_SUCCESS);
  }
}

void receive_each_size(const Endpoint& receiver, std::span<const std::uint32_t> sizes,
                       const Channel& to_sender) {
  const std::size_t header = receiver.header_size();
  for (const std::uint32_t size : sizes) {
    receiver.post_receive({receiver.sge(header + size + 1)}, size);
    to_sender.notify();
    const ibv_wc arrived = receiver.next_receive();
    EXPECT_TRUE(received(arrived, header + size, size));
    EXPECT_EQ(arrived.imm_data, ~size);
    EXPECT_EQ(receiver.read(size + 1, header), pattern(size, size) + zeros(1));
  }
}

void play_by_events(const Endpoint& self, bool serves) {
  for (std::uint64_t round = 0; round < 2000; ++round) {
    self.post_receive({}, round);
    if (serves) self.post({});
    ASSERT_TRUE(received(sleep_for_completion(self.receive_cq()), 0, round));
    if (!serves) self.post({});
    ASSERT_TRUE(succeeded(sleep_for_completion(self.send_cq()), IBV_WC_SEND));
  }
}

}  // namespace verbena::test
