#include "core/names.h"

#include <arpa/inet.h>

#include <array>
#include <bit>
#include <span>

#include "core/text.h"

namespace verbena {
namespace {

const char* name_at(std::span<const char* const> names, unsigned index) {
  return index < names.size() && names[index] != nullptr ? names[index] : "unknown";
}

std::string bit_names(const char* prefix, std::span<const char* const> names, unsigned bits) {
  std::string listed;
  while (bits != 0) {
    const auto bit = static_cast<unsigned>(std::countr_zero(bits));
    bits &= bits - 1;
    if (!listed.empty()) listed += bits == 0 ? " and " : ", ";
    listed += bit < names.size() ? text("{}{}", prefix, names[bit]) : text("bit {}", bit);
  }
  return listed.empty() ? "none" : listed;
}

}  // namespace

const char* state_name(unsigned state) {
  static constexpr std::array kNames = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  return name_at(kNames, state);
}

const char* type_name(unsigned type) {
  static constexpr auto kNames = std::to_array<const char*>(
      {{}, {}, "RC", "UC", "UD", {}, {}, {}, "RAW_PACKET", "XRC_SEND", "XRC_RECV"});
  return type == IBV_QPT_DRIVER ? "DRIVER" : name_at(kNames, type);
}

const char* status_name(ibv_wc_status status) {
  static constexpr std::array kNames = {
      "IBV_WC_SUCCESS",         "IBV_WC_LOC_LEN_ERR",      "IBV_WC_LOC_QP_OP_ERR",
      "IBV_WC_LOC_EEC_OP_ERR",  "IBV_WC_LOC_PROT_ERR",     "IBV_WC_WR_FLUSH_ERR",
      "IBV_WC_MW_BIND_ERR",     "IBV_WC_BAD_RESP_ERR",     "IBV_WC_LOC_ACCESS_ERR",
      "IBV_WC_REM_INV_REQ_ERR", "IBV_WC_REM_ACCESS_ERR",   "IBV_WC_REM_OP_ERR",
      "IBV_WC_RETRY_EXC_ERR",   "IBV_WC_RNR_RETRY_EXC_ERR"};
  return name_at(kNames, status);
}

std::string attribute_names(int mask) {
  static constexpr std::array kNames = {"STATE",
                                        "CUR_STATE",
                                        "EN_SQD_ASYNC_NOTIFY",
                                        "ACCESS_FLAGS",
                                        "PKEY_INDEX",
                                        "PORT",
                                        "QKEY",
                                        "AV",
                                        "PATH_MTU",
                                        "TIMEOUT",
                                        "RETRY_CNT",
                                        "RNR_RETRY",
                                        "RQ_PSN",
                                        "MAX_QP_RD_ATOMIC",
                                        "ALT_PATH",
                                        "MIN_RNR_TIMER",
                                        "SQ_PSN",
                                        "MAX_DEST_RD_ATOMIC",
                                        "PATH_MIG_STATE",
                                        "CAP",
                                        "DEST_QPN"};
  return bit_names("IBV_QP_", kNames, static_cast<unsigned>(mask));
}

std::string access_names(unsigned access) {
  static constexpr std::array kNames = {
      "LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC", "MW_BIND",
      "ZERO_BASED",  "ON_DEMAND",    "HUGETLB",     "FLUSH_GLOBAL",  "FLUSH_PERSISTENT"};
  return bit_names("IBV_ACCESS_", kNames, access);
}

std::string gid_text(const wire::Gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  return inet_ntop(AF_INET6, gid.data(), buffer.data(), buffer.size());
}

}  // namespace verbena
