// Columns of text, and numbers short enough for them.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/subcommand.h"

namespace verbena::cli {

// Lines up cells in columns. A note is a line of its own, which sets no width.
class Table {
 public:
  // `alignments` has an 'l' or an 'r' for each column.
  Table(std::string alignments, Words headings)
      : alignments_(std::move(alignments)), rows_{{std::move(headings), ""}} {}

  void add_row(Words cells) { rows_.push_back({std::move(cells), ""}); }
  void add_note(std::string note) { rows_.push_back({{}, std::move(note)}); }
  [[nodiscard]] std::string render(std::string_view indent) const;

 private:
  struct Row {
    Words cells;
    std::string note;
  };
  std::string alignments_;
  std::vector<Row> rows_;
};

// Three digits and a decimal prefix, such as "12.3M".
std::string abbreviate(double value);

}  // namespace verbena::cli
