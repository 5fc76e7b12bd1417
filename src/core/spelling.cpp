#include "core/spelling.h"

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <numeric>
#include <utility>
#include <vector>

namespace verbena {
namespace {

bool same_letter(char left, char right) {
  return std::tolower(static_cast<unsigned char>(left)) ==
         std::tolower(static_cast<unsigned char>(right));
}

// Levenshtein's distance, except that a letter left out is cheap. People abbreviate: "ib" is
// nearer to "infiniband" than to any short word with other letters.
std::size_t spelling_distance(std::string_view typed, std::string_view meant) {
  constexpr std::size_t kLeftOut = 1;
  constexpr std::size_t kWrong = 8;
  std::vector<std::size_t> row(meant.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (const char letter : typed) {
    std::size_t diagonal = std::exchange(row[0], row[0] + kWrong);
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t paired = diagonal + (same_letter(letter, meant[i - 1]) ? 0 : kWrong);
      diagonal = std::exchange(row[i], std::min({paired, row[i] + kWrong, row[i - 1] + kLeftOut}));
    }
  }
  return row.back();
}

}  // namespace

std::string nearest(std::string_view word, std::span<const std::string> candidates) {
  return *std::ranges::min_element(candidates, {}, [word](const std::string& candidate) {
    return spelling_distance(word, candidate);
  });
}

}  // namespace verbena
