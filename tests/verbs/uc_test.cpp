// UC, where the sender never hears what became of a message.

#include "support/assertions.h"
#include "support/clock.h"

namespace verbena::test {
namespace {

class Uc : public testing::Test {
 protected:
  Pair pair = connected_pair({.type = IBV_QPT_UC});
  Endpoint& sender = pair.requester;
  Endpoint& receiver = pair.responder;
};

TEST_F(Uc, DropsASendThatFindsNoReceiveAndCarriesOn) {
  EXPECT_EQ(sender.execute({.local = {sender.sge(3000)}}), IBV_WC_SUCCESS);
  outlast_short_timers();
  EXPECT_TRUE(delivers(sender, receiver));
}

TEST_F(Uc, DropsAWriteWithAWrongKeyAndKeepsItsReceive) {
  receiver.post_receive({}, 7);
  const ibv_sge data = sender.stage(pattern(3000));
  EXPECT_EQ(sender.execute({IBV_WR_RDMA_WRITE_WITH_IMM, {data}, stale(sender.peer_memory())}),
            IBV_WC_SUCCESS);
  EXPECT_EQ(sender.execute({}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(receiver.next_receive(), 0, 7));
  EXPECT_EQ(receiver.read(3000), zeros(3000));
}

TEST_F(Uc, CompletesASendToAQpThatDoesNotExist) {
  receiver.destroy_qp();
  EXPECT_EQ(sender.execute({.local = {sender.sge(3000)}}), IBV_WC_SUCCESS);
  EXPECT_EQ(sender.state(), IBV_QPS_RTS);
}

TEST_F(Uc, AcceptsANewMessageAtAnyPsn) {
  Address mistaken = sender.address();
  mistaken.psn += 100;
  receiver.move_to(IBV_QPS_RESET);
  receiver.connect(mistaken);
  EXPECT_TRUE(delivers(sender, receiver));
}

TEST_F(Uc, FailsOnlyTheReceiverWhenTheReceiveIsShort) {
  receiver.post_receive({receiver.sge(99)});
  EXPECT_EQ(sender.execute({.local = {sender.stage(pattern(100))}}), IBV_WC_SUCCESS);
  EXPECT_TRUE(failed(receiver.next_receive(), IBV_WC_LOC_LEN_ERR));
  EXPECT_EQ(receiver.read(1, 99), zeros(1));
  EXPECT_EQ(receiver.state(), IBV_QPS_ERR);
  EXPECT_EQ(sender.state(), IBV_QPS_RTS);
}

}  // namespace
}  // namespace verbena::test
