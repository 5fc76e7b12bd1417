// Fault rules with ';' between them, a NUL, and then traffic for them to act on.
#include <infiniband/verbenadv.h>

#include <string>

#include "fault/rule.h"
#include "fuzz/machine.h"
#include "fuzz/ring_peer.h"
#include "fuzz/roce_peer.h"
#include "fuzz/targets.h"
#include "support/device.h"

namespace verbena::fuzz {
namespace {

std::vector<std::string> valid_rules(std::string_view list) {
  std::vector<std::string> rules;
  while (!list.empty()) {
    const std::string_view source = list.substr(0, list.find(';'));
    list.remove_prefix(std::min(source.size() + 1, list.size()));
    const Result<fault::Rule> rule = fault::parse_rule(source);
    insist(is_plain_line(rule ? rule->text : rule.error().reason),
           "a rule's text, or the reason to refuse it, is one line");
    if (!rule) continue;
    const Result<fault::Rule> again = fault::parse_rule(rule->text);
    insist(again && again->text == rule->text, "a rule as it is listed is the same rule");
    rules.emplace_back(source);
  }
  return rules;
}

void play_under(const std::vector<std::string>& rules, Program& program, Peer& peer, Input& input) {
  for (const std::string& rule : rules) verbenadv_add_fault(rule.c_str(), 0, nullptr);
  play_traffic(program, peer, input);
  insist(verbenadv_clear_fault(0) == 0, "rules can be cleared");
}

// A GID stays where a rule has moved it.
void move_gid_back() {
  ibv_gid gid{};
  ibv_query_gid(lasting_memory().context(), test::kPort, 1, &gid);
  if (std::to_array(gid.raw) == kOwnHost) return;
  verbenadv_add_fault("port-down,gid-index=1", 0, nullptr);
  verbenadv_clear_fault(0);
}

}  // namespace

void fuzz_faults(Input& input) {
  const std::vector<std::string> rules = valid_rules(input.text());
  if (rules.empty()) return;
  lasting_memory();  // Its context keeps the library's thread.
  {
    GuardedMemory memory;  // A rule may fail its context for good.
    if (input.one_in(2)) {
      RingPeer peer;
      Program program(memory, peer.place(), input);
      peer.meet(program.qp(0).qp->qp_num);
      play_under(rules, program, peer, input);
    } else {
      RocePeer peer;
      Program program(memory, peer.place(), input);
      play_under(rules, program, peer, input);
    }
  }
  move_gid_back();
  settle();
}

}  // namespace verbena::fuzz
