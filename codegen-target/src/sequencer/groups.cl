// The sequencer of a GPU. The work-items of a group form teams, each of which plays one group of a phase at a time.
//
// Groups that wait for each other must all be running. So they start with a roll call, and only those that answer in
// time take part, as in Sorensen and others, "Portable Inter-workgroup Barrier Synchronisation for GPUs" (2016). Where
// groups cannot wait for each other at all, the host enqueues either one group or one round.

// What an exit adds to the count of finished tickets.
#define EXITED 0x80000000u

#if ARE_RESIDENT

#define TEAM_BARRIER(team, size) __asm__ volatile("barrier.sync %0, %1;" :: "r"((team) + 1), "n"(size) : "memory")

// The groups that have answered, with a bit that ends the roll call; and how many take part, once that is settled.
#define ANSWERED WORKER_LINES
#define MEMBERS (WORKER_LINES + 1)
#define CLOSED 0x80000000u
// How often the first group looks whether all have answered: for some tens of microseconds.
#define ROLL_CALL_PATIENCE 100u

uint acquire(global uint* counter) {
  uint value;
  __asm__ volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"((ulong)counter) : "memory");
  return value;
}

// Waits until a counter is at least `goal`, and gives it.
uint await(global uint* counter, uint goal) {
  uint value = 0;
  while (value < goal) value = acquire(counter);
  return value;
}

void release(global uint* counter, uint amount) {
  __asm__ volatile("red.release.gpu.global.add.u32 [%0], %1;" :: "l"((ulong)counter), "r"(amount) : "memory");
}

// Gives this group's rank, and the number of groups that take part.
uint2 answer_roll_call(global uint* tape) {
  uint rank = atomic_add(tape + ANSWERED, 1u);
  if (rank >= CLOSED) return (uint2)(rank, 0);
  if (rank == 0) {
    for (uint look = 0; look < ROLL_CALL_PATIENCE && acquire(tape + ANSWERED) < get_num_groups(0); look++) {}
    release(tape + MEMBERS, atomic_or(tape + ANSWERED, CLOSED));
  }
  return (uint2)(rank, await(tape + MEMBERS, 1));
}

#else

#define TEAM_BARRIER(team, size) barrier(CLK_LOCAL_MEM_FENCE)

uint await(global uint* counter, uint goal) { return goal; }
void release(global uint* counter, uint amount) {}
uint2 answer_roll_call(global uint* tape) { return (uint2)((uint)get_group_id(0), (uint)get_num_groups(0)); }

#endif

typedef local const uint* Record;
typedef global void* local* Buffers;

PHASES

__attribute__((reqd_work_group_size(WORK_ITEMS, 1, 1))) SUB_GROUP_SIZE
kernel void sequencer(global uint* tape, uint first, uint end, global uint* status BUFFER_PARAMETERS) {
  local uchar shared[SHARED_BYTES] __attribute__((aligned(SHARED_ALIGNMENT)));
  global void* local buffers[BUFFERS];
  // The next records. Read from global memory, each would add its latency to a round's.
  local uint window[WINDOW_WORDS];
  local uint rank, members, finished;

  uint item = get_local_id(0);
  if (item == 0) {
    LIST_BUFFERS(buffers)
    uint2 answer = first == end || status[STOPPED] ? (uint2)(0, 0) : answer_roll_call(tape);
    rank = answer.x;
    members = answer.y;
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (rank >= members) return;

  bool starts_round = true;
  for (; first < end; first += WINDOW_WORDS) {
    uint words = min(end - first, WINDOW_WORDS);
    for (uint at = item; at < words; at += WORK_ITEMS) window[at] = tape[first + at];
    barrier(CLK_LOCAL_MEM_FENCE);

    for (Record record = window; record < window + words; record += RECORD_WORDS) {
      if (rank >= record[TICKETS]) continue;
      if (ARE_RESIDENT && starts_round) {
        if (item == 0) finished = await(tape + FINISHED, record[TURN]);
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (finished >= EXITED) return;
      }
      if (record[CASE] == EXIT_TEST && ((global uchar*)status)[record[ARGUMENTS]]) {
        if (item == 0) {
          status[STOPPED] = record[ARGUMENTS + 1];
          release(tape + FINISHED, EXITED);
        }
        return;
      }
      uint played = 0;
      for (uint ticket = rank; ticket < record[TICKETS]; ticket += members, played++) {
        play(record, buffers, ticket, item, shared);
      }
      barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
      starts_round = !record[IS_JOINED];
      if (starts_round && item == 0) release(tape + FINISHED, played);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}
