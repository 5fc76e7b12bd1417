#include "support/transports.h"

#include <ostream>

namespace verbena::test {

std::string type_name(ibv_qp_type type) {
  switch (type) {
    case IBV_QPT_RC:
      return "RC";
    case IBV_QPT_UC:
      return "UC";
    case IBV_QPT_UD:
      return "UD";
    case IBV_QPT_XRC_SEND:
      return "XRC";
    case IBV_QPT_XRC_RECV:
      return "XRC_RECV";
    default:
      return std::to_string(type);
  }
}

std::ostream& operator<<(std::ostream& out, const Transport& transport) {
  return out << type_name(transport.type) << (transport.api == Api::kPostSend ? "_post" : "_wr");
}

std::vector<Transport> through_post_send(std::initializer_list<ibv_qp_type> types) {
  std::vector<Transport> transports;
  for (const ibv_qp_type type : types) transports.push_back({type, Api::kPostSend});
  return transports;
}

std::vector<Transport> through_both_apis(std::initializer_list<ibv_qp_type> types) {
  std::vector<Transport> transports = through_post_send(types);
  for (const ibv_qp_type type : types) transports.push_back({type, Api::kWorkRequest});
  return transports;
}

Options TransportTest::with_transport(Options options) {
  options.type = GetParam().type;
  options.api = GetParam().api;
  return options;
}

Pair TransportTest::make_pair(const Options& options) {
  return connected_pair(with_transport(options));
}

}  // namespace verbena::test
