// Device memory.

#include "support/assertions.h"

namespace verbena::test {
namespace {

class DeviceMemory : public testing::Test {
 protected:
  static constexpr std::size_t kSize = 4096;

  [[nodiscard]] ibv_dm* try_allocate(std::size_t length) const {
    ibv_alloc_dm_attr wanted{.length = length, .log_align_req = 3};
    return ibv_alloc_dm(owner.device().context(), &wanted);
  }

  [[nodiscard]] ibv_mr* try_register(std::size_t offset, std::size_t length,
                                     unsigned access = IBV_ACCESS_ZERO_BASED) const {
    return ibv_reg_dm_mr(owner.pd(), dm.get(), offset, length,
                         access | IBV_ACCESS_LOCAL_WRITE | kRemoteAccess);
  }

  [[nodiscard]] int store(const Bytes& bytes, std::size_t offset) const {
    return ibv_memcpy_to_dm(dm.get(), offset, bytes.data(), bytes.size());
  }

  [[nodiscard]] Bytes load(std::size_t length, std::size_t offset) const {
    const Pages host(length);
    EXPECT_EQ(ibv_memcpy_from_dm(host.data(), dm.get(), offset, length), 0);
    return host.read(length);
  }

  Pair pair = connected_pair();
  const Endpoint& peer = pair.requester;
  const Endpoint& owner = pair.responder;
  Owned<ibv_dm> dm = own(try_allocate(kSize));
};

TEST_F(DeviceMemory, KeepsWhatIsCopiedToItAndRefusesACopyBeyondItsEnd) {
  const Pages host(8);
  EXPECT_EQ(store(pattern(8), kSize - 8), 0);
  EXPECT_NE(store(pattern(8), kSize - 4), 0);
  EXPECT_NE(store(pattern(8), UINT64_MAX - 3), 0);
  EXPECT_NE(ibv_memcpy_from_dm(host.data(), dm.get(), kSize - 4, 8), 0);
  EXPECT_EQ(load(8, kSize - 8), pattern(8));
}

TEST_F(DeviceMemory, IsReachedRemotelyByOffsetWithinItsRegion) {
  const Owned<ibv_mr> mr = own(try_register(1024, 64));
  const Remote second_word{8, mr->rkey};
  EXPECT_EQ(peer.execute({IBV_WR_RDMA_WRITE, {peer.stage(word(40))}, second_word}), IBV_WC_SUCCESS);
  EXPECT_EQ(peer.execute(fetch_add(peer, second_word, 2)), IBV_WC_SUCCESS);
  EXPECT_EQ(load(8, 1032), word(42));
  EXPECT_EQ(peer.execute({IBV_WR_RDMA_READ, {peer.sge(57)}, second_word}), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(DeviceMemory, SendsAndReceives) {
  const Owned<ibv_mr> mr = own(try_register(0, kSize));
  ASSERT_EQ(store(pattern(2000), 0), 0);
  peer.post_receive({peer.sge(2000)});
  owner.post_receive({{2000, 2000, mr->lkey}});
  EXPECT_EQ(owner.execute({.local = {{0, 2000, mr->lkey}}}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(peer.next_receive(), 2000));
  EXPECT_EQ(peer.execute({.local = {peer.sge(2000)}}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(owner.next_receive(), 2000));
  EXPECT_EQ(load(2000, 2000), pattern(2000));
}

TEST_F(DeviceMemory, IsRegisteredOnlyZeroBasedAndWithinItsBounds) {
  EXPECT_EQ(refusal(try_register(0, kSize, 0)), EINVAL);
  EXPECT_EQ(refusal(try_register(8, kSize)), EINVAL);
}

TEST_F(DeviceMemory, IsBusyWhileRegistered) {
  const Owned<ibv_mr> mr = own(try_register(0, kSize));
  EXPECT_EQ(ibv_free_dm(dm.get()), EBUSY);
}

TEST_F(DeviceMemory, RunsOutAtTheAdvertisedSizeAndComesBackWhenFreed) {
  const std::size_t total = owner.device().extended_limits().max_dm_size;
  EXPECT_EQ(refusal(try_allocate(total)), ENOMEM);
  dm.reset();
  EXPECT_EQ(refusal(try_allocate(total)), 0);
  EXPECT_NE(refusal(try_allocate(total + 1)), 0);
  EXPECT_EQ(refusal(try_allocate(0)), EINVAL);
}

}  // namespace
}  // namespace verbena::test
