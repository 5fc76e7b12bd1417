// The forms in which `verbena ps` and `verbena top` show what they found.
#pragma once

#include <string>

#include "cli/selection.h"
#include "cli/survey.h"

namespace verbena::cli {

struct Listing {
  const Survey& before;
  const Survey& now;
  const Selection& selection;
};

std::string as_text(const Listing& listing);
std::string as_json(const Listing& listing);

// "-" for the part of an XRC target that serves this process's SRQs.
std::string device_name(const stats::QpRecord& qp);

// Receives that a QP can take: its own, or its SRQ's.
struct ReceiveDepth {
  std::uint32_t waiting = 0;
  std::uint32_t capacity = 0;
};
ReceiveDepth receive_depth(const stats::Snapshot& snapshot, const stats::QpRecord& qp);

}  // namespace verbena::cli
