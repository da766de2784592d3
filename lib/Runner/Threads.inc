/* The calls that the object file makes of OpenMP, served by a pool of threads that the Python package
 * chooses. With PyTorch that is PyTorch's own, since two pools would spin against each other. */
#include <stdint.h>

/* PyTorch maps weights from files at any address, and the CPU's loads allow that. */
#define PLUCK_ANY_ALIGNMENT
#define PLUCK_LOCAL __attribute__((visibility("hidden")))

/* Runs a function on each thread of a team, with the thread's number and the team's size. */
void (*pluck_run_team)(void (*work)(void *, int, int), void *data);

/* A fault belongs to the calling thread, so that calls from other threads do not see it. */
static __thread int64_t pluck_own_fault[3];
static __thread struct {
  int number, size;
  int64_t *fault;
} pluck_member;
#define pluck_fault (pluck_member.fault ? pluck_member.fault : pluck_own_fault)

typedef struct {
  void (*body)(int32_t *, int32_t *, void *);
  void *captures;
  int64_t *fault;
} pluck_region;

static void pluck_run_member(void *data, int number, int size) {
  const pluck_region *region = (const pluck_region *)data;
  int32_t unused = 0;
  pluck_member.number = number;
  pluck_member.size = size;
  pluck_member.fault = region->fault;
  region->body(&unused, &unused, region->captures);
  pluck_member.fault = 0;
}

PLUCK_LOCAL void __kmpc_fork_call_if(void *where, int32_t count,
                                     void (*body)(int32_t *, int32_t *, void *),
                                     int32_t is_parallel, void *captures) {
  pluck_region region = {body, captures, pluck_own_fault};
  if (is_parallel)
    pluck_run_team(pluck_run_member, &region);
  else
    pluck_run_member(&region, 0, 1);
}

/* Narrows the steps from *first to *last, both included, to this thread's share. */
PLUCK_LOCAL void __kmpc_for_static_init_8u(void *where, int32_t thread, int32_t schedule,
                                           int32_t *is_last, uint64_t *first, uint64_t *last,
                                           int64_t *stride, int64_t step, int64_t chunk) {
  const uint64_t count = *last - *first + 1;
  *last = *first + count * (pluck_member.number + 1) / pluck_member.size - 1;
  *first += count * pluck_member.number / pluck_member.size;
}

PLUCK_LOCAL void __kmpc_for_static_fini(void *where, int32_t thread) {}

PLUCK_LOCAL int32_t __kmpc_global_thread_num(void *where) { return 0; }
