#include "settings/text_file.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>

#include "core/descriptor.h"

namespace verbena {
namespace {

Failure unreadable(const std::string& path, int code) {
  return fail(code, "cannot read {}: {}", quote(path), errno_text(code));
}

Result<void> read_open_file(int descriptor, const std::string& path, std::string& bytes) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) return unreadable(path, errno);
  if (S_ISDIR(status.st_mode)) return unreadable(path, EISDIR);
  if (!S_ISREG(status.st_mode)) {
    return fail(EINVAL, "{} is a pipe or a device, but every process reads it; save it to a file",
                quote(path));
  }
  std::size_t size = 0;
  while (size < bytes.size()) {
    const ssize_t count = read(descriptor, &bytes[size], bytes.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return unreadable(path, errno);
    if (count > 0) size += count;
  }
  bytes.resize(size);
  return {};
}

// What Windows PowerShell's > writes.
Result<std::string> from_utf16(std::string bytes, const std::string& path) {
  std::string converted(2 * bytes.size(), '\0');
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  char* in = bytes.data();
  char* out = converted.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = converted.size();
  if (reinterpret_cast<std::intptr_t>(converter) != -1) {
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
  }
  if (in_left != 0) return fail(EINVAL, "cannot read {} as UTF-16; save it as UTF-8", quote(path));
  converted.resize(converted.size() - out_left);
  return converted;
}

std::string with_plain_line_ends(std::string_view saved) {
  if (saved.starts_with("\xef\xbb\xbf")) saved.remove_prefix(3);
  std::string plain;
  bool after_return = false;  // A terminal's log may end a line with several.
  for (const char c : saved) {
    if (!after_return || (c != '\n' && c != '\r')) plain += c == '\r' ? '\n' : c;
    after_return = c == '\r';
  }
  return plain;
}

}  // namespace

Result<std::string> read_text_file(const std::string& path) {
  std::string bytes(kMaxTextFileSize + 1, '\0');
  // O_NONBLOCK, or opening a FIFO would wait for a writer.
  const Result<Descriptor> file = Descriptor::adopt(
      open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), "open it");
  if (!file) return unreadable(path, file.error().code);
  VERBENA_TRY(read_open_file(file->get(), path, bytes));
  if (bytes.size() > kMaxTextFileSize) {
    return fail(EFBIG, "{} is larger than the limit of {} bytes", quote(path), kMaxTextFileSize);
  }
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    return from_utf16(std::move(bytes), path).map(with_plain_line_ends);
  }
  return with_plain_line_ends(bytes);
}

std::string place_in_file(std::string_view path, std::size_t line) {
  return text("{}, line {}", quote(path), line);
}

}  // namespace verbena
