#pragma once

#include "run_buffer.hpp"
#include "validity.hpp"

namespace pysleep {

// Where a cutter writes `epochs`. It starts as zeros, and gaps stay so.
struct Destination {
  Range epochs;
  float* samples;
  uint8_t* valid;
};

// Turns samples into epochs by a Plan: checks them, subtracts the reference and resamples. Files and streams both
// feed one, in order of time, and leave out the samples of a gap.
class Cutter {
 public:
  struct Room {
    float* channel;
    float* reference;
  };

  Cutter(const Plan& plan, Destination destination);

  // Samples that were written must have moved along, and no later epoch must have been due.
  void redirect(Destination destination) { destination_ = destination; }

  // Takes `count` samples from index `first` on, which `fill(Room)` writes. Those that it already has are dropped.
  template <class Fill>
  void add(int64_t first, int64_t count, Fill fill) {
    const Room room = make_room(first, count);
    fill(room);
    commit(room, first, count);
  }

  void render_batches();  // as much as can be made efficiently, to keep the buffer short
  void render_ready();
  void end_run();  // a gap follows, or the end

 private:
  Room make_room(int64_t first, int64_t count);
  void commit(Room room, int64_t first, int64_t count);
  void check(Room room, Range inputs);
  Range outputs_beside(int64_t input) const;
  void render(int64_t stop);

  const Plan& plan_;
  Destination destination_;
  RunBuffer run_;
  std::vector<float> reference_;
  int64_t checked_epoch_ = -1;
  Range checked_inputs_{0, std::numeric_limits<int64_t>::min()};
  EpochCheck check_;
};

}  // namespace pysleep
