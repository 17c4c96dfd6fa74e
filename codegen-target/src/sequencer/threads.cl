// The sequencer of a CPU. Each group is one thread.
//
// A round's tickets are divided into a lane for each thread, so that a thread meets the same part of an array in each
// round and finds it in its cache. It claims the tickets of its own lane, and then waits for the round to end. If that
// takes a while it claims those of other lanes, whose threads may not be running at all. If it takes long it leaves,
// since the thread that it waits for may need its core. The thread that finishes a round never waits, so one stays.

#if defined(__x86_64__)
#define RELAX() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define RELAX() __builtin_arm_isb(15)
#else
#define RELAX()
#endif

// How often a thread looks for the end of a round before it claims another's tickets. Their data are in another cache,
// so it allows for a part of a ticket's time, between about one microsecond and ten.
#define LEAST_GRACE 32u
#define MOST_GRACE 512u
// How often it looks before it leaves, beside a ticket's time: for some 200 microseconds. That is more than interrupts
// and page faults take, and much less than the time slice that a preempted thread has lost.
#define PATIENCE 8192u
// What an exit adds to the count of finished tickets.
#define EXITED 0x80000000u
#define NO_TICKET 0xffffffffu

typedef global const uint* Record;
typedef global void** Buffers;

PHASES

// The number, in the whole tape, of a lane's first ticket that may be free.
global uint* counter_of(global uint* tape, uint lane) { return tape + WORKER_LINES + lane * LINE_WORDS; }

// Claims the next ticket of a lane.
uint claim(global uint* tape, Record round, uint lane) {
  global uint* counter = counter_of(tape, lane);
  uint first = round[TURN] + (lane * round[TICKETS] + WORKERS - 1) / WORKERS;
  uint end = round[TURN] + ((lane + 1) * round[TICKETS] + WORKERS - 1) / WORKERS;
  if (first == end) return NO_TICKET;
  uint seen = __atomic_load_n(counter, __ATOMIC_RELAXED);
  for (;;) {
    uint ticket = seen > first ? seen : first;
    if (ticket >= end) return NO_TICKET;
    if (__atomic_compare_exchange_n(counter, &seen, ticket + 1, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
      return ticket - round[TURN];
    }
  }
}

// Plays all that it can claim of a lane, and then counts that as finished. Gives whether there was any.
__attribute__((noinline)) bool play_lane(
    global uint* tape, Record round, uint lane, global uint* status, Buffers buffers, local uchar* shared) {
  uint finished = 0;
  for (uint ticket; (ticket = claim(tape, round, lane)) != NO_TICKET; finished++) {
    for (Record record = round;; record += RECORD_WORDS) {
      if (record[CASE] != EXIT_TEST) {
        play(record, buffers, ticket, 0, shared);
      } else if (((global uchar*)status)[record[ARGUMENTS]]) {
        status[STOPPED] = record[ARGUMENTS + 1];
        finished = EXITED;
        break;
      }
      if (!record[IS_JOINED]) break;
    }
  }
  if (finished > 0) __atomic_fetch_add(tape + FINISHED, finished, __ATOMIC_RELEASE);
  return finished > 0;
}

// Waits for a round to end, but not for ever. Gives the count of finished tickets.
uint await(global uint* tape, Record round, uint patience) {
  for (;; patience--) {
    uint finished = __atomic_load_n(tape + FINISHED, __ATOMIC_ACQUIRE);
    if (finished >= round[TURN] + round[TICKETS] || patience == 0) return finished;
    RELAX();
  }
}

__attribute__((noinline)) void work(
    global uint* tape, uint first, uint end, uint worker, global uint* status, Buffers buffers, local uchar* shared) {
  // Whether it had to do a whole lane of another's in the last round, who is then unlikely to come in time.
  bool is_alone = false;
  for (Record round = tape + first; round < tape + end; round += RECORD_WORDS) {
    uint goal = round[TURN] + round[TICKETS];
    play_lane(tape, round, worker, status, buffers, shared);
    uint finished = await(tape, round, is_alone ? 0 : min(LEAST_GRACE + round[LOOKS] / 4, MOST_GRACE));
    is_alone = false;
    for (uint other = 1; other < WORKERS && finished < goal; other++) {
      uint lane = (worker + other) % WORKERS;
      bool is_untouched = __atomic_load_n(counter_of(tape, lane), __ATOMIC_RELAXED) <= round[TURN];
      is_alone |= play_lane(tape, round, lane, status, buffers, shared) && is_untouched;
      finished = await(tape, round, 0);
    }
    if (finished < goal) finished = await(tape, round, PATIENCE + round[LOOKS]);
    if (finished < goal || finished >= EXITED) return;
    while (round[IS_JOINED]) round += RECORD_WORDS;
  }
}

__attribute__((reqd_work_group_size(1, 1, 1)))
kernel void sequencer(global uint* tape, uint first, uint end, global uint* status BUFFER_PARAMETERS) {
  local uchar shared[SHARED_BYTES] __attribute__((aligned(SHARED_ALIGNMENT)));
  global void* buffers[BUFFERS];
  LIST_BUFFERS(buffers)
  if (first == end || ((volatile global uint*)status)[STOPPED]) return;
  work(tape, first, end, get_group_id(0), status, buffers, shared);
}
