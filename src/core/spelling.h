// Finding the word that a user meant.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace verbena {

// The candidate that `word` most resembles, ignoring case; the first among equals.
// There must be at least one candidate.
std::string nearest(std::string_view word, std::span<const std::string> candidates);

}  // namespace verbena
