#include "cli/listing.h"

#include <algorithm>

#include "cli/diagnosis.h"
#include "cli/table.h"
#include "core/names.h"

namespace verbena::cli {
namespace {

std::string peer_cell(const Survey& survey, const SurveyedProcess& process,
                      const stats::QpRecord& qp) {
  if (!has_peer(qp)) return "-";
  if (qp.peer_is_remote != 0) return text("{:#x} at {}", qp.dest_qp, gid_text(qp.dest_gid));
  const Survey::Peer peer = survey.peer_of(process, qp);
  if (peer.process == nullptr) return text("{:#x}", qp.dest_qp);
  return text("{:#x} in {}", qp.dest_qp, peer.process->pid);
}

std::string tally_cell(const stats::Tally& tally) {
  return text("{} ({}B)", tally.operations, abbreviate(static_cast<double>(tally.bytes)));
}

std::string queue_pair_table(const Listing& listing, const SurveyedProcess& process) {
  Table table("lllllrrrrr", {"QP", "DEVICE", "TYPE", "STATE", "PEER", "SENDS", "RECEIVES", "ISSUED",
                             "SERVED", "ERRORS"});
  for (const auto& [slot, qp] : process.snapshot.queue_pairs) {
    const stats::Totals totals{.traffic = qp.traffic};
    const ReceiveDepth receives = receive_depth(process.snapshot, qp);
    table.add_row(
        {text("{:#x}", qp.number), device_name(qp), type_name(qp.type), state_name(qp.state),
         peer_cell(listing.now, process, qp),
         text("{}/{}", qp.sends_posted - qp.sends_done, qp.send_capacity),
         text("{}{}/{}", qp.srq_slot != 0 ? "srq " : "", receives.waiting, receives.capacity),
         tally_cell(totals.issued()), tally_cell(totals.served()),
         std::to_string(totals.errors())});
    for (const Diagnosis& diagnosis : diagnose(listing.before, listing.now, process, slot)) {
      table.add_note("  stuck: " + diagnosis.text);
    }
    if (const std::string error = last_error_of(process, qp); !error.empty()) {
      table.add_note("  last error: " + error);
    }
  }
  return table.render("  ");
}

std::string completion_queue_table(const stats::Snapshot& snapshot) {
  Table table("lrrl", {"CQ", "HOLDS", "POLLED", "STATE"});
  for (const auto& [slot, cq] : snapshot.completion_queues) {
    table.add_row({text("{:#x}", cq.number), text("{}/{}", cq.size, cq.capacity),
                   std::to_string(cq.polled),
                   cq.overrun != 0 ? "overrun"
                   : cq.armed != 0 ? "armed"
                                   : "-"});
  }
  return table.render("  ");
}

std::string describe_process(const Listing& listing, const SurveyedProcess& process) {
  const stats::Snapshot& snapshot = process.snapshot;
  std::string lines = text("{} {}{}: fabric {}, issued {}, served {}, errors {}\n", process.pid,
                           process.command, process.is_stopped ? " (stopped)" : "", snapshot.fabric,
                           tally_cell(snapshot.totals.issued()),
                           tally_cell(snapshot.totals.served()), snapshot.totals.errors());
  if (!snapshot.queue_pairs.empty()) lines += queue_pair_table(listing, process);
  if (!snapshot.completion_queues.empty()) lines += completion_queue_table(snapshot);
  // Unless it stands under its QP already.
  if (!snapshot.reasons.empty() &&
      std::ranges::none_of(snapshot.queue_pairs, [&](const auto& entry) {
        return entry.second.number == snapshot.reasons.back().qp_number;
      })) {
    lines += text("  last error: {}\n", snapshot.reasons.back().text);
  }
  return lines;
}

}  // namespace

std::string as_text(const Listing& listing) {
  std::string lines;
  for (const SurveyedProcess& process : listing.now.processes()) {
    if (!listing.selection.includes(process)) continue;
    lines += (lines.empty() ? "" : "\n") + describe_process(listing, process);
  }
  return lines.empty() ? "No process of yours has the software device open.\n" : lines;
}

std::string device_name(const stats::QpRecord& qp) {
  return qp.device != 0 ? text("verbena{}", qp.device - 1) : "-";
}

ReceiveDepth receive_depth(const stats::Snapshot& snapshot, const stats::QpRecord& qp) {
  const auto shared = snapshot.shared_queues.find(qp.srq_slot);
  if (shared != snapshot.shared_queues.end()) {
    return {shared->second.waiting, shared->second.capacity};
  }
  return {qp.receives_waiting, qp.receive_capacity};
}

}  // namespace verbena::cli
