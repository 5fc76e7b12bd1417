// The exported functions that need no device, through the C ABI.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <infiniband/sa.h>
#include <infiniband/verbenadv.h>
#include <rdma/ib_user_sa.h>
#include <rdma/ib_user_verbs.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "core/write_signals.h"

// Exported, but declared in no installed header.
extern "C" {
void ibv_copy_qp_attr_from_kern(ibv_qp_attr* dst, ib_uverbs_qp_attr* src);
void ibv_copy_path_rec_from_kern(ibv_sa_path_rec* dst, ib_user_path_rec* src);
void ibv_copy_path_rec_to_kern(ib_user_path_rec* dst, ibv_sa_path_rec* src);
int ibv_read_sysfs_file(const char* dir, const char* file, char* buf, size_t size);
const char* ibv_wr_opcode_str(ibv_wr_opcode opcode);  // NOLINT(readability-redundant-declaration)
}

namespace {

using testing::HasSubstr;

TEST(Rates, ConvertToSignallingRatesAndMultiples) {
  EXPECT_EQ(ibv_rate_to_mbps(IBV_RATE_2_5_GBPS), 2500);
  EXPECT_EQ(ibv_rate_to_mbps(IBV_RATE_100_GBPS), 103125);
  EXPECT_EQ(ibv_rate_to_mult(IBV_RATE_40_GBPS), 16);
  EXPECT_EQ(mult_to_ibv_rate(12), IBV_RATE_30_GBPS);
}

TEST(Rates, EveryRateSurvivesARoundTrip) {
  for (int code = IBV_RATE_2_5_GBPS; code <= 24; ++code) {
    const auto rate = static_cast<ibv_rate>(code);
    EXPECT_EQ(mbps_to_ibv_rate(ibv_rate_to_mbps(rate)), rate);
  }
}

TEST(Rates, WhatHasNoEquivalentIsMinusOneOrTheMaximum) {
  EXPECT_EQ(ibv_rate_to_mbps(IBV_RATE_MAX), -1);
  EXPECT_EQ(ibv_rate_to_mult(IBV_RATE_56_GBPS), -1);
  EXPECT_EQ(mult_to_ibv_rate(-1), IBV_RATE_MAX);
  EXPECT_EQ(mbps_to_ibv_rate(100000), IBV_RATE_MAX);
}

TEST(Strings, AreThoseThatScriptsMatch) {
  EXPECT_STREQ(ibv_wc_status_str(IBV_WC_RETRY_EXC_ERR), "transport retry counter exceeded");
  EXPECT_STREQ(ibv_event_type_str(IBV_EVENT_COMM_EST), "communication established");
  EXPECT_STREQ(ibv_port_state_str(IBV_PORT_ACTIVE), "active");
  EXPECT_STREQ(ibv_node_type_str(IBV_NODE_RNIC), "iWARP NIC");
  EXPECT_STREQ(ibv_wr_opcode_str(IBV_WR_DRIVER1), "driver1");
}

TEST(Strings, ValuesInGapsAndBeyondTheEndAreUnknown) {
  EXPECT_STREQ(ibv_node_type_str(IBV_NODE_UNKNOWN), "unknown");
  EXPECT_STREQ(ibv_wc_status_str(static_cast<ibv_wc_status>(31)), "unknown");
  EXPECT_STREQ(ibv_wr_opcode_str(static_cast<ibv_wr_opcode>(12)), "unknown");
}

TEST(KernelRecords, APathSurvivesARoundTrip) {
  ib_user_path_rec path{{1, 2}, {3, 4}, 5,  6,  7,  8,  9,  10, 11, 12,
                        13,     14,     15, 16, 17, 18, 19, 20, 21};
  ibv_sa_path_rec ours{};
  ibv_copy_path_rec_from_kern(&ours, &path);
  EXPECT_EQ(ours.sgid.raw[1], 4);
  EXPECT_EQ(ours.mtu, path.mtu);
  ib_user_path_rec back{};
  ibv_copy_path_rec_to_kern(&back, &ours);
  EXPECT_EQ(std::memcmp(&back, &path, sizeof path), 0);
}

TEST(KernelRecords, QpAttributesKeepTheStateThatTheCallerSet) {
  ib_uverbs_qp_attr from{.qp_state = IBV_QPS_ERR, .rq_psn = 1, .sq_psn = 2, .max_recv_sge = 3};
  from.alt_ah_attr.grh.dgid[15] = 4;
  ibv_qp_attr to{.qp_state = IBV_QPS_RTR};
  ibv_copy_qp_attr_from_kern(&to, &from);
  EXPECT_EQ(to.qp_state, IBV_QPS_RTR);
  EXPECT_EQ(to.rq_psn, 1);
  EXPECT_EQ(to.sq_psn, 2);
  EXPECT_EQ(to.cap.max_recv_sge, 3);
  EXPECT_EQ(to.alt_ah_attr.grh.dgid.raw[15], 4);
}

class SysfsFile : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(directory_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(directory_); }

  int read_into_four_bytes(const char* file) {
    return ibv_read_sysfs_file(directory_.c_str(), file, buffer.data(), buffer.size());
  }
  int read_back(const char* contents) {
    std::ofstream(directory_ + "/attribute") << contents;
    return read_into_four_bytes("attribute");
  }

  std::array<char, 4> buffer{'x', 'x', 'x', 'x'};

 private:
  std::string directory_ = testing::TempDir() + "verbena-sysfs-XXXXXX";
};

TEST_F(SysfsFile, LosesItsNewlineAndGainsATerminator) {
  EXPECT_EQ(read_back("abc\n"), 3);
  EXPECT_STREQ(buffer.data(), "abc");
  EXPECT_EQ(read_back(""), 0);
  EXPECT_STREQ(buffer.data(), "");
}

TEST_F(SysfsFile, IsRefusedRatherThanCutShort) { EXPECT_EQ(read_back("abcd"), -1); }

TEST_F(SysfsFile, ThatIsMissingFailsSilentlyWithAReason) {
  testing::internal::CaptureStderr();
  EXPECT_EQ(read_into_four_bytes("absent"), -1);
  EXPECT_EQ(errno, ENOENT);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_THAT(verbenadv_last_error(), HasSubstr("absent"));
}

TEST(NullHandles, FailInEachVerbsOwnConvention) {
  EXPECT_EQ(ibv_dealloc_pd(nullptr), EINVAL);
  EXPECT_EQ(ibv_close_device(nullptr), -1);
  EXPECT_EQ(ibv_alloc_pd(nullptr), nullptr);
  EXPECT_EQ(ibv_query_gid_table(nullptr, nullptr, 1, 0), -EINVAL);
  errno = 0;
  EXPECT_EQ(ibv_rereg_mr(nullptr, 0, nullptr, nullptr, 0, 0), IBV_REREG_MR_ERR_INPUT);
  EXPECT_EQ(errno, EINVAL);
  EXPECT_STREQ(verbenadv_last_error(), "ibv_rereg_mr: mr is NULL");
}

TEST(LastError, BelongsToOneThreadAndOutlastsASuccess) {
  ibv_destroy_qp(nullptr);
  std::thread([] {
    EXPECT_STREQ(verbenadv_last_error(), "");
    ibv_destroy_cq(nullptr);
  }).join();
  EXPECT_EQ(ibv_fork_init(), 0);
  EXPECT_STREQ(verbenadv_last_error(), "ibv_destroy_qp: qp is NULL");
}

// No other test misuses this verb, so its reason is not held back as a repeat.
[[noreturn]] void exit_after_a_reason_to(int descriptor) {
  for (const int number : {SIGPIPE, SIGXFSZ}) (void)std::signal(number, SIG_DFL);
  const bool is_redirected = dup2(descriptor, STDERR_FILENO) == STDERR_FILENO;
  _exit(is_redirected && ibv_dereg_mr(nullptr) == EINVAL && errno == EINVAL ? 0 : 1);
}

[[noreturn]] void explain_to_a_closed_pipe() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) _exit(1);
  close(ends[0]);
  exit_after_a_reason_to(ends[1]);
}

[[noreturn]] void explain_to_a_file_at_its_limit() {
  const rlimit nothing{};
  if (setrlimit(RLIMIT_FSIZE, &nothing) != 0) _exit(1);
  exit_after_a_reason_to(memfd_create("log", 0));
}

TEST(Reasons, ThatCannotBeWrittenRaiseNoSignal) {
  EXPECT_EXIT(exit_after_a_reason_to(STDERR_FILENO), testing::ExitedWithCode(0), "ibv_dereg_mr");
  EXPECT_EXIT(explain_to_a_closed_pipe(), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(explain_to_a_file_at_its_limit(), testing::ExitedWithCode(0), "");
}

// The write is longer than the pipe, so it is under way from the first byte read until the last.
[[noreturn]] void signal_a_thread_that_writes() {
  (void)std::signal(SIGPIPE, SIG_DFL);
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) _exit(1);
  const std::vector<char> bytes(2 * static_cast<std::size_t>(fcntl(ends[1], F_GETPIPE_SZ)));
  std::thread writer([&] {
    verbena::write_without_signal(ends[1], bytes.data(), bytes.size());
    close(ends[1]);
  });
  std::array<char, 4096> part{};
  if (read(ends[0], part.data(), 1) != 1) _exit(1);
  pthread_kill(writer.native_handle(), SIGPIPE);
  while (read(ends[0], part.data(), part.size()) > 0) {
  }
  writer.join();
  _exit(0);
}

TEST(Reasons, LeaveTheProgramASignalThatComesWhileTheyAreWritten) {
  EXPECT_EXIT(signal_a_thread_that_writes(), testing::KilledBySignal(SIGPIPE), "");
}

TEST(Probes, AreRefusedWithoutAWord) {
  testing::internal::CaptureStderr();
  EXPECT_EQ(ibv_query_ece(nullptr, nullptr), EOPNOTSUPP);
  errno = 0;
  EXPECT_EQ(ibv_reg_dmabuf_mr(nullptr, 0, 0, 0, -1, 0), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_THAT(verbenadv_last_error(), HasSubstr("dma-buf"));
}

}  // namespace
