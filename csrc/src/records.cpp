#include "records.hpp"

#include <algorithm>

#include "kernels.hpp"

namespace pysleep {
namespace {

constexpr int64_t kCallBytes = 8 << 10;  // a system call costs about as much as copying this

}  // namespace

RecordReader::RecordReader(const File& file, const Layout& layout, std::vector<Slot> wanted)
    : file_(file), layout_(layout) {
  std::sort(wanted.begin(), wanted.end(), [](Slot a, Slot b) { return a.offset < b.offset; });
  for (const Slot slot : wanted) {
    if (spans_.empty() || slot.offset > spans_.back().stop + kCallBytes) spans_.push_back({slot.offset, 0});
    spans_.back().stop = slot.offset + layout.bytes_of(slot);
  }
  for (const Range span : spans_) stride_ += span.size();
  if (layout.record_bytes <= stride_ + kCallBytes * std::ssize(spans_)) {
    spans_ = {{0, layout.record_bytes}};
    stride_ = layout.record_bytes;
  }
}

void RecordReader::read(Range records) {
  bytes_.resize(std::max<size_t>(bytes_.size(), records.size() * stride_ + kSlack));
  char* place = bytes_.data();
  if (stride_ == layout_.record_bytes) {
    return file_.read(layout_.record_offset(records.first), records.size() * stride_, place);
  }
  for (int64_t record = records.first; record < records.stop; ++record) {
    for (const Range span : spans_) {
      file_.read(layout_.record_offset(record) + span.first, span.size(), place);
      place += span.size();
    }
  }
}

const char* RecordReader::find(Slot slot) const {
  const char* place = bytes_.data();
  auto span = spans_.begin();
  for (; span->stop <= slot.offset; ++span) place += span->size();
  return place + (slot.offset - span->first);
}

}  // namespace pysleep
