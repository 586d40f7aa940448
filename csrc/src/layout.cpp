#include "layout.hpp"

#include <algorithm>
#include <cmath>

#include "arithmetic.hpp"
#include "clock.hpp"
#include "gaps.hpp"
#include "text.hpp"

namespace pysleep {
namespace {

constexpr int64_t kBlockBytes = 256;  // the header has one block, and one more for each signal

struct Field {
  const char* name;
  size_t offset;
  size_t width;
};

constexpr Field kVersion{"version", 0, 8}, kRecording{"recording", 88, 80}, kDate{"start date", 168, 8},
    kTime{"start time", 176, 8}, kHeaderBytes{"header size", 184, 8}, kReserved{"reserved", 192, 44},
    kRecords{"number of records", 236, 8}, kDuration{"record duration", 244, 8}, kSignals{"number of signals", 252, 4};
constexpr Field kLabel{"label", 0, 16}, kUnit{"unit", 96, 8}, kPhysicalMin{"physical minimum", 104, 8},
    kPhysicalMax{"physical maximum", 112, 8}, kDigitalMin{"digital minimum", 120, 8},
    kDigitalMax{"digital maximum", 128, 8}, kSamples{"number of samples per record", 216, 8};

// The fields of the first block, or of one signal. Each signal field is stored for all signals before the next.
struct Fields {
  std::string text(Field field) const {
    const std::string_view padded = trim(bytes.substr(field.offset * signals + field.width * signal, field.width));
    return to_utf8(trim(padded.substr(0, padded.find('\0'))));  // after a NUL comes whatever was in memory
  }

  Decimal number(Field field) const {
    const auto parsed = parse_decimal(text(field));
    if (!parsed) refuse("the ", field.name, " is '", text(field), "', which is not a number");
    return *parsed;
  }

  int64_t count(Field field) const {
    const double value = number(field).value();
    if (value < 0 || value > 99'999'999 || value != std::floor(value)) {
      refuse("the ", field.name, " is '", text(field), "', which is not a count");
    }
    return static_cast<int64_t>(value);
  }

  bool holds(Field field, int64_t value) const {
    const auto parsed = parse_decimal(text(field));
    return parsed && parsed->value() == static_cast<double>(value);
  }

  std::string_view bytes;
  size_t signals = 1;
  size_t signal = 0;
};

int sample_bytes(std::string_view start) {
  if (start.empty()) refuse("the file is empty");
  if (start.starts_with("\xFF"
                        "BIOSEMI"))
    return 3;
  const std::string_view version = start.substr(0, kVersion.width);
  const auto stray = std::find_if(version.begin(), version.end(), [](unsigned char c) { return c > 127; });
  const Field readable{kVersion.name, 0, static_cast<size_t>(stray - version.begin())};
  if (version.size() == kVersion.width && Fields{start}.holds(readable, 0)) return 2;
  refuse("the file is not EDF or BDF: it does not start with either's version field");
}

bool is_annotation_label(std::string_view label) {
  const std::string lower = to_lower(label);
  return lower == "edf annotations" || lower == "bdf annotations";
}

StoredChannel parse_channel(const Fields& fields, Slot slot, int64_t record_time) {
  const StoredChannel stored{
      .channel = {fields.text(kLabel), Fraction(slot.samples * kSecond, record_time), fields.text(kUnit),
                  fields.number(kPhysicalMin).value(), fields.number(kPhysicalMax).value()},
      .slot = slot,
      .digital_min = fields.number(kDigitalMin).value(),
      .digital_max = fields.number(kDigitalMax).value()};
  if (stored.channel.rate.value() > kMaxRate) {
    refuse(slot.samples, " samples per record make a rate of ", stored.channel.rate.value(), " Hz, over the limit of ",
           kMaxRate, " Hz");
  }
  if (stored.has_range() &&
      !(std::max(std::abs(stored.scaled_gain()), 1.0) * (std::abs(stored.offset()) + (1 << 23)) < kLargestSample)) {
    refuse("the physical range ", stored.channel.physical_min, " to ", stored.channel.physical_max,
           " and the digital range ", stored.digital_min, " to ", stored.digital_max, " give values too large to hold");
  }
  return stored;
}

StoredChannel parse_or_set_aside(const Fields& fields, Slot slot, int64_t record_time) {
  try {
    return parse_channel(fields, slot, record_time);
  } catch (const InputError& error) {
    const std::string label = fields.text(kLabel);
    return {
        {label, Fraction(0, 1), fields.text(kUnit), 0, 0}, slot, 0, 0, message("signal '", label, "': ", error.what())};
  }
}

void parse_signals(std::string_view bytes, const Fields& first, Layout& layout) {
  const size_t signals = bytes.size() / kBlockBytes;
  for (size_t signal = 0; signal < signals; ++signal) {
    const Fields fields{bytes, signals, signal};
    const std::string label = fields.text(kLabel);
    const bool annotations = is_annotation_label(label);
    if (!annotations && layout.record_time <= 0) {
      refuse("the record duration is ", first.text(kDuration), ", so the sampling rates are unknown");
    }
    naming("signal '" + label + "'", [&] {
      const Slot slot{layout.record_bytes, fields.count(kSamples)};
      layout.record_bytes += layout.bytes_of(slot);
      if (!annotations) {
        layout.channels.push_back(parse_or_set_aside(fields, slot, layout.record_time));
      } else if (slot.samples > 0) {
        layout.annotations.push_back(slot);
      }
    });
  }
  const auto is_faulty = [](const StoredChannel& stored) { return !stored.fault.empty(); };
  if (!layout.channels.empty() && std::ranges::all_of(layout.channels, is_faulty)) {
    refuse(layout.channels.front().fault);
  }
}

int64_t count_records(int64_t file_bytes, const Layout& layout, const Fields& first, Warnings& warnings) {
  if (layout.record_bytes == 0) refuse("every signal has 0 samples per record, so the file holds no data");
  const int64_t data_bytes = file_bytes - layout.header_bytes, records = data_bytes / layout.record_bytes;
  if (records == 0) {
    refuse("the file ", first.holds(kRecords, 0) ? "" : "is truncated and ", "holds no complete record: ", data_bytes,
           " bytes follow the header, and a record takes ", layout.record_bytes);
  }
  if (!first.holds(kRecords, records) && !first.holds(kRecords, -1)) {
    warnings.push_back(message("the header promises ", first.text(kRecords), " records and the file holds ", records,
                               ", which are used"));
  }
  if (!layout.channels.empty() && Wide{records} * layout.record_time > kMaxSeconds * kSecond) {
    refuse(records, " records with a record duration of ", first.text(kDuration), " s last longer than the limit of ",
           kMaxDays, " days");
  }
  return records;
}

}  // namespace

Layout read_layout(const File& file, Warnings& warnings) {
  const std::string start = file.read(0, std::min(file.size(), kBlockBytes));
  Layout layout;
  layout.sample_bytes = sample_bytes(start);
  if (file.size() < kBlockBytes) refuse("the file is truncated inside its header, after ", file.size(), " bytes");

  const Fields first{start};
  const int64_t signals = first.count(kSignals);
  if (signals == 0) refuse("the number of signals is 0");
  layout.header_bytes = kBlockBytes * (signals + 1);
  if (file.size() < layout.header_bytes) {
    refuse("the file is truncated inside its header: ", signals, " signals take ", layout.header_bytes,
           " bytes, and it has ", file.size());
  }
  if (!first.holds(kHeaderBytes, layout.header_bytes)) {
    warnings.push_back(message("the header size '", first.text(kHeaderBytes),
                               "' disagrees with the number of signals; ", layout.header_bytes, " bytes are used"));
  }
  layout.record_time = first.number(kDuration).nanoseconds();
  parse_signals(file.read(kBlockBytes, kBlockBytes * signals), first, layout);
  layout.records = count_records(file.size(), layout, first, warnings);
  if (layout.annotations.empty() && first.text(kReserved).find("DF+D") == 1) {
    warnings.push_back("the header says that there are gaps, but no time stamps place them; none are assumed");
  }
  layout.time = parse_time(first.text(kTime));
  layout.date = parse_date(first.text(kDate), first.text(kRecording));
  return layout;
}

}  // namespace pysleep
