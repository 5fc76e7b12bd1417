// What a program meets under a profile. Settings are read once, so each case has its own process.
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>

#include "settings/saved_file.h"
#include "support/assertions.h"
#include "support/fork.h"
#include "support/group.h"
#include "support/process.h"

namespace verbena::test {
namespace {

constexpr const char* kClusterProfile = SAMPLES "/cluster.txt";

testing::AssertionResult passes_under(const std::string& profile, Process::Body body) {
  return Process(body, {"VERBENA_PROFILE=" + profile}).exits_cleanly();
}

testing::AssertionResult refused_as(int code, int expected, std::string_view words) {
  if (code != expected) return testing::AssertionFailure() << "the code is " << code;
  return reason_mentions({words});
}

int try_qp(const ibv_qp_cap& capacity, ibv_qp_type type = IBV_QPT_RC) {
  const Device device;
  const Owned<ibv_cq> cq = device.create_cq(1);
  return refusal(device.try_create_qp(cq.get(), capacity, type));
}

TEST(Profiles, LowerWhatTheDeviceReportsButKeepItsIdentity) {
  EXPECT_TRUE(passes_under(kClusterProfile, [](const Channel&) {
    const Device device;
    const ibv_device_attr_ex all = device.extended_limits();
    const ibv_device_attr& attr = all.orig_attr;
    EXPECT_EQ(attr.vendor_id, 0xffffffU);
    EXPECT_EQ(attr.vendor_part_id, 0U);
    EXPECT_EQ(
        (std::array{attr.max_qp, attr.max_qp_wr, attr.max_sge, attr.max_sge_rd, attr.max_cq,
                    attr.max_cqe, attr.max_mr, attr.max_pd, attr.max_qp_rd_atom,
                    attr.max_qp_init_rd_atom, attr.max_mw, attr.max_mcast_grp,
                    attr.max_mcast_qp_attach, attr.max_srq, attr.max_srq_wr, attr.max_srq_sge}),
        (std::array{2000, 1000, 12, 3, 3000, 4000, 5000, 6000, 8, 6, 7000, 2, 3, 800, 900, 5}));
    EXPECT_EQ(attr.max_ah, 1 << 20);  // The device's own, which is lower.
    EXPECT_EQ(attr.device_cap_flags & (IBV_DEVICE_XRC | IBV_DEVICE_SRQ_RESIZE), IBV_DEVICE_XRC);
    EXPECT_EQ(all.odp_caps.general_caps, IBV_ODP_SUPPORT);
    EXPECT_EQ(all.max_dm_size, 4096U);
    EXPECT_EQ(device.context()->num_comp_vectors, 2);
    EXPECT_EQ(device.port().active_mtu, IBV_MTU_1024);
    EXPECT_EQ(device.port().max_msg_sz, 8192U);
  }));
}

TEST(Profiles, GrantEachLimitAndRefuseOneMoreByName) {
  EXPECT_TRUE(passes_under("intel-e810", [](const Channel&) {
    EXPECT_EQ(try_qp({8127, 8127, 6, 6, 101}), 0);
    EXPECT_TRUE(refused_as(try_qp({.max_send_wr = 8128}), EINVAL,
                           "max_send_wr is 8128, but max_qp_wr is 8127 in profile intel-e810"));
    EXPECT_TRUE(refused_as(try_qp({.max_recv_sge = 7}), EINVAL, "6 in profile intel-e810"));
    EXPECT_TRUE(refused_as(try_qp({.max_inline_data = 102}), EINVAL, "101 in profile intel-e810"));
    const Device device;
    EXPECT_TRUE(refused_as(refusal(ibv_create_cq(device.context(), 1'048'575, nullptr, nullptr, 0)),
                           EINVAL, "max_cqe is 1048574 in profile intel-e810"));
    Endpoint endpoint;
    endpoint.connect(endpoint.address(), IBV_QPS_INIT);
    const auto try_depth = [&](std::uint8_t depth) {
      return try_modify(endpoint.qp(), transition_to(IBV_QPS_RTR, IBV_QPT_RC, endpoint.address(),
                                                     {.max_dest_rd_atomic = depth}));
    };
    EXPECT_TRUE(refused_as(try_depth(9), EINVAL, "max_qp_rd_atom is 8 in profile intel-e810"));
    EXPECT_EQ(try_depth(8), 0);
  }));
}

TEST(Profiles, SaySoWhereTheLimitIsOursAndNotTheAdapters) {
  EXPECT_TRUE(passes_under("connectx-5", [](const Channel&) {
    EXPECT_TRUE(refused_as(try_qp({.max_send_wr = 20'000}), EINVAL,
                           "16384 (Verbena's own limit; profile connectx-5 would allow 32768)"));
  }));
}

TEST(Profiles, TakeAwayTheObjectsThatTheAdapterLacks) {
  EXPECT_TRUE(passes_under("minimal", [](const Channel&) {
    const Device device;
    const auto lacks = [](int code, const std::string& what) {
      return refused_as(code, EOPNOTSUPP, "profile minimal has no " + what);
    };
    EXPECT_TRUE(lacks(try_qp({}, IBV_QPT_UC), "UC"));
    EXPECT_TRUE(lacks(try_qp({}, IBV_QPT_UD), "UD"));
    EXPECT_TRUE(lacks(try_qp({}, IBV_QPT_XRC_SEND), "XRC"));
    EXPECT_TRUE(lacks(refusal(device.try_open_xrcd()), "XRC"));
    EXPECT_TRUE(lacks(refusal(ibv_alloc_mw(device.pd(), IBV_MW_TYPE_1)), "memory windows"));
    ibv_srq_init_attr srq{.attr = {.max_wr = 1}};
    EXPECT_TRUE(lacks(refusal(ibv_create_srq(device.pd(), &srq)), "shared receive queues"));
    ibv_ah_attr path = device.path();
    EXPECT_TRUE(lacks(refusal(ibv_create_ah(device.pd(), &path)), "address handles"));
    ibv_alloc_dm_attr memory{.length = 4};
    EXPECT_TRUE(lacks(refusal(ibv_alloc_dm(device.context(), &memory)), "device memory"));
    EXPECT_TRUE(
        lacks(refusal(ibv_reg_mr(device.pd(), &memory, 1, IBV_ACCESS_ON_DEMAND)), "on-demand"));
    ibv_cq_init_attr_ex timed{.cqe = 1, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
    EXPECT_TRUE(
        lacks(refusal(ibv_create_cq_ex(device.context(), &timed)), "completion timestamps"));
    EXPECT_EQ(device.limits().atomic_cap, IBV_ATOMIC_NONE);
  }));
}

TEST(Profiles, RefuseTheRequestsThatTheAdapterLacksAndCarryTheRest) {
  EXPECT_TRUE(passes_under("chelsio", [](const Channel&) {
    auto [requester, responder] = connected_pair();
    EXPECT_TRUE(refused_as(requester.try_post(fetch_add(requester, requester.peer_memory(), 1)),
                           EINVAL, "profile chelsio has no IBV_WR_ATOMIC_FETCH_AND_ADD"));
    EXPECT_TRUE(refused_as(requester.try_post({.opcode = IBV_WR_SEND_WITH_IMM}), EINVAL,
                           "profile chelsio has no IBV_WR_SEND_WITH_IMM"));
    Request read{IBV_WR_RDMA_READ, {requester.sge(8)}, requester.peer_memory()};
    EXPECT_EQ(requester.execute(read), IBV_WC_SUCCESS);
    read.local.push_back(requester.sge(8, 8));
    EXPECT_TRUE(refused_as(requester.try_post(read), EINVAL, "max_sge_rd is 1 in profile chelsio"));
    EXPECT_TRUE(refused_as(requester.try_post({.opcode = IBV_WR_TSO}), EINVAL, "a RC QP has no"));
    EXPECT_TRUE(delivers(requester, responder));

    ibv_qp_init_attr_ex attr{.send_cq = requester.send_cq(),
                             .recv_cq = requester.send_cq(),
                             .qp_type = IBV_QPT_RC,
                             .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                             .pd = requester.pd(),
                             .send_ops_flags = kQpWithFlush};
    EXPECT_TRUE(refused_as(refusal(ibv_create_qp_ex(requester.device().context(), &attr)),
                           EOPNOTSUPP, "profile chelsio has no IBV_WR_FLUSH"));
  }));
}

TEST(Profiles, BoundMessagesAndPackets) {
  EXPECT_TRUE(passes_under(kClusterProfile, [](const Channel&) {
    for (const Api api : {Api::kPostSend, Api::kWorkRequest}) {
      const Pair pair = connected_pair({.api = api, .send_ops = IBV_QP_EX_WITH_RDMA_WRITE});
      const Endpoint& writer = pair.requester;
      const auto write = [&](std::size_t length) {
        return Request{IBV_WR_RDMA_WRITE, {writer.sge(length)}, writer.peer_memory()};
      };
      EXPECT_EQ(writer.execute(write(8192)), IBV_WC_SUCCESS);
      EXPECT_TRUE(refused_as(writer.try_post(write(8193)), EINVAL,
                             "max_msg_sz is 8192 in profile \"cluster.txt\""));
    }
    const Pair datagrams = connected_pair({.type = IBV_QPT_UD});
    const Endpoint& sender = datagrams.requester;
    EXPECT_EQ(sender.execute({.local = {sender.sge(1024)}}), IBV_WC_SUCCESS);
    EXPECT_TRUE(refused_as(sender.try_post({.local = {sender.sge(1025)}}), EINVAL, "active_mtu"));

    Endpoint endpoint;
    endpoint.connect(endpoint.address(), IBV_QPS_INIT);
    const Transition too_wide =
        transition_to(IBV_QPS_RTR, IBV_QPT_RC, endpoint.address(), {.mtu = IBV_MTU_2048});
    EXPECT_TRUE(refused_as(try_modify(endpoint.qp(), too_wide), EINVAL,
                           "path_mtu is 2048, but active_mtu is 1024 in profile"));
  }));
}

TEST(Profiles, BoundGroupsWindowsAndMemory) {
  EXPECT_TRUE(passes_under(kClusterProfile, [](const Channel&) {
    const Options ud{.type = IBV_QPT_UD};
    const std::array members = {Endpoint(ud), Endpoint(ud), Endpoint(ud), Endpoint(ud)};
    const Device& device = members[0].device();
    const std::array joined = {Membership(members[0]), Membership(members[1]),
                               Membership(members[2]), Membership(members[0], 2)};
    const auto try_join = [&](std::uint8_t number) {
      const Group group = multicast_group(device, number);
      return ibv_attach_mcast(members[3].qp(), &group.gid, group.lid);
    };
    EXPECT_TRUE(refused_as(try_join(1), ENOMEM, "max_mcast_qp_attach allows in profile"));
    EXPECT_TRUE(refused_as(try_join(3), ENOMEM, "max_mcast_grp allows in profile"));
    EXPECT_TRUE(
        refused_as(refusal(ibv_alloc_mw(device.pd(), IBV_MW_TYPE_2)), EOPNOTSUPP, "type 2"));
    EXPECT_TRUE(
        refused_as(refusal(ibv_reg_mr(device.pd(), nullptr, SIZE_MAX, IBV_ACCESS_ON_DEMAND)),
                   EOPNOTSUPP, "implicit"));
    ibv_alloc_dm_attr memory{.length = 4096};
    const Owned<ibv_dm> all = own(ibv_alloc_dm(device.context(), &memory));
    EXPECT_TRUE(refused_as(refusal(ibv_alloc_dm(device.context(), &memory)), ENOMEM, "in profile"));
  }));
}

// One letter for each address and a digit for its version of RoCE, or '-'.
std::string gid_layout(const Device& device, std::uint32_t count) {
  std::string layout;
  for (std::uint32_t index = 0; index < count; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(device.context(), kPort, index, &entry, 0) == ENODATA) {
      layout += "- ";
      continue;
    }
    const char ipv4_or_6 = entry.gid.raw[10] == 0xff ? 'F' : 'S';
    layout += entry.gid.raw[0] == 0xfe ? 'L' : ipv4_or_6;
    layout += entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? "2 " : "1 ";
  }
  return layout;
}

TEST(Profiles, LayOutTheGidTableAsTheAdapterDoes) {
  EXPECT_TRUE(passes_under(
      "connectx-5", [](const Channel&) { EXPECT_EQ(gid_layout(Device(), 5), "L1 L2 F1 F2 - "); }));
  EXPECT_TRUE(passes_under(kClusterProfile, [](const Channel&) {
    const Device device;
    EXPECT_EQ(gid_layout(device, 7), "L1 L2 - - F1 F2 - ");
    EXPECT_EQ(device.port().gid_tbl_len, 32);
    ibv_ah_attr path = device.path();
    path.grh.sgid_index = 3;
    EXPECT_TRUE(refused_as(refusal(ibv_create_ah(device.pd(), &path)), ENODATA,
                           "GID 3 is empty; those in use are 0, 1, 4, 5"));
  }));
  const SavedFile file("profile = {gids = ['link-local v2', 'ipv6 v2'], gid_tbl_len = 1}");
  const auto with_ipv4_added = [](const Channel&) {
    EXPECT_EQ(gid_layout(Device(), 3), "L2 S2 F2 ");
  };
  EXPECT_TRUE(Process(with_ipv4_added, {"VERBENA_CONFIG=" + file.path()}).exits_cleanly());
}

TEST(Profiles, CarryTrafficFromEveryGidAndAnswerADatagramFromTheSame) {
  EXPECT_TRUE(passes_under("connectx-5", [](const Channel&) {
    for (std::uint8_t index = 0; index < 4; ++index) {
      for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UD}) {
        Endpoint endpoint({.type = type});
        Address own = endpoint.address();
        own.path.grh.dgid = endpoint.device().gid(index);
        own.path.grh.sgid_index = index;
        endpoint.connect(own);
        endpoint.post_receive({endpoint.sge(100)});
        EXPECT_EQ(endpoint.execute({.local = {endpoint.sge(8, 100)}}), IBV_WC_SUCCESS);
        ibv_wc arrival = endpoint.next_receive();
        EXPECT_TRUE(received(arrival, 8 + endpoint.header_size()));
        if (type != IBV_QPT_UD) continue;
        ibv_ah_attr reply{};
        auto* header = reinterpret_cast<ibv_grh*>(endpoint.buffer().data());
        ASSERT_EQ(ibv_init_ah_from_wc(endpoint.qp()->context, kPort, &arrival, header, &reply), 0);
        EXPECT_EQ(reply.grh.sgid_index, index);
      }
    }
  }));
}

// Does as it is told: makes CQs and says how many it got, or destroys them all for 0.
void hold_queues(const Channel& test) {
  const Device device;
  const Device second_context;
  std::vector<Owned<ibv_cq>> held;
  for (int wanted = test.receive<int>(); wanted >= 0; wanted = test.receive<int>()) {
    if (wanted == 0) held.clear();
    int made = 0;
    for (; made < wanted; ++made) {
      ibv_context* context = (made % 2 == 0 ? device : second_context).context();
      ibv_cq* cq = ibv_create_cq(context, 1, nullptr, nullptr, 0);
      if (cq == nullptr) break;
      held.emplace_back(cq);
    }
    if (made < wanted) {
      EXPECT_TRUE(refused_as(errno, ENOMEM, "all 10 that max_cq allows in profile"));
    }
    test.send(made);
  }
}

int queues_granted(const Process& holder, int wanted) {
  holder.send(wanted);
  return holder.receive<int>();
}

TEST(Profiles, ShareABudgetAmongTheProcessesOfAFabricUntilTheyLetGoOrDie) {
  const SavedFile file("profile.max_cq = 10");
  const std::string config = "VERBENA_CONFIG=" + file.path();
  Process first(hold_queues, {config});
  Process second(hold_queues, {config});
  Process third(hold_queues, {config});
  Process stranger(hold_queues, {config, "VERBENA_FABRIC=other-" + std::to_string(getpid())});
  EXPECT_EQ(queues_granted(first, 5), 5);
  EXPECT_EQ(queues_granted(second, 3), 3);
  EXPECT_EQ(queues_granted(third, 20), 2);
  EXPECT_EQ(queues_granted(stranger, 20), 10);
  queues_granted(second, 0);
  EXPECT_EQ(queues_granted(third, 20), 3);
  first.kill();
  EXPECT_EQ(queues_granted(second, 20), 5);
  for (Process* holder : {&second, &third, &stranger}) {
    holder->send(-1);
    EXPECT_TRUE(holder->exits_cleanly());
  }
}

TEST(Profiles, KeepAParentsShareOfABudgetWhateverItsChildDestroys) {
  const SavedFile file("profile.max_pd = 2");
  Process parent(
      [](const Channel&) {
        const Device first;
        const Device second;
        EXPECT_TRUE(passes_in_child([&] { EXPECT_EQ(ibv_dealloc_pd(first.pd()), 0); }));
        EXPECT_TRUE(refused_as(refusal(ibv_alloc_pd(second.context())), ENOMEM, "1 of them in"));
      },
      {"VERBENA_CONFIG=" + file.path()});
  EXPECT_TRUE(parent.exits_cleanly());
}

TEST(Profiles, CountWhatAChildInheritsOnceAndWhatItMakesForAsLongAsItLasts) {
  const SavedFile file("profile.max_pd = 4");
  Process parent(
      [](const Channel&) {
        const Device first;
        const Device second;
        EXPECT_TRUE(passes_in_child([&] {
          EXPECT_NE(ibv_alloc_pd(first.context()), nullptr);
          EXPECT_NE(ibv_alloc_pd(first.context()), nullptr);
          EXPECT_EQ(ibv_dealloc_pd(first.pd()), 0);
          EXPECT_TRUE(refused_as(refusal(ibv_alloc_pd(second.context())), ENOMEM, "4 of them in"));
        }));
      },
      {"VERBENA_CONFIG=" + file.path()});
  EXPECT_TRUE(parent.exits_cleanly());
}

}  // namespace
}  // namespace verbena::test
