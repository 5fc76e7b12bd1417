#include "cli/table.h"

#include <algorithm>
#include <array>

namespace verbena::cli {

std::string Table::render(std::string_view indent) const {
  std::vector<std::size_t> widths(alignments_.size());
  for (const Row& row : rows_) {
    for (std::size_t column = 0; column < row.cells.size(); ++column) {
      widths.at(column) = std::max(widths.at(column), row.cells[column].size());
    }
  }
  std::string lines;
  for (const Row& row : rows_) {
    std::string line = std::string(indent) + row.note;
    for (std::size_t column = 0; column < row.cells.size(); ++column) {
      const std::string& cell = row.cells[column];
      const std::string padding(widths[column] - cell.size(), ' ');
      line += alignments_[column] == 'l' ? cell + padding : padding + cell;
      line += "  ";
    }
    lines += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return lines;
}

std::string abbreviate(double value) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P", "E"};
  std::size_t prefix = 0;
  for (; value >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) value /= 1000;
  const int decimals = prefix == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return text("{:.{}f}{}", value, decimals, kPrefixes.at(prefix));
}

}  // namespace verbena::cli
