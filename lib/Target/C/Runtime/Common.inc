#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* A program need not use every part of the runtime. */
#define PLUCK_HELPER static inline __attribute__((unused))

/* The time to optimize a function grows faster than its length. */
#ifdef __clang__
#define PLUCK_LONG __attribute__((optnone))
#else
#define PLUCK_LONG __attribute__((optimize("O0"), noinline))
#endif

static __thread char pluck_message[1024];

/* Guards loading, and the reading of the fault record. */
static pthread_mutex_t pluck_mutex = PTHREAD_MUTEX_INITIALIZER;

/* Sets the message to `text`, with the two numbers in place of {0} and {1}. */
PLUCK_HELPER pluck_status pluck_refuse(const char *where, const char *text,
                                       int64_t first, int64_t second) {
  const size_t room = sizeof pluck_message - 32;
  size_t size = (size_t)snprintf(pluck_message, room, "%.600s: ", where);
  for (; *text && size < room; ++text) {
    if (text[0] == '{' && (text[1] == '0' || text[1] == '1') && text[2] == '}') {
      size += (size_t)snprintf(pluck_message + size, 32, "%lld",
                               (long long)(text[1] == '0' ? first : second));
      text += 2;
    } else {
      pluck_message[size++] = *text;
    }
  }
  pluck_message[size] = '\0';
  return PLUCK_BAD_ARGUMENT;
}

PLUCK_HELPER void pluck_give_plan(const int64_t *sizes, int count, int64_t *result_dims,
                                  size_t *workspace_bytes) {
  for (int i = 0; result_dims && i < count; ++i)
    result_dims[i] = sizes[i];
  if (workspace_bytes)
    *workspace_bytes = (size_t)sizes[count];
}

/* An empty tensor may have any pointer. */
PLUCK_HELPER pluck_status pluck_bad_pointer(const void *pointer, const char *name,
                                            int64_t alignment, bool is_empty) {
#ifdef PLUCK_ANY_ALIGNMENT
  alignment = 1;
#endif
  if (is_empty)
    return PLUCK_OK;
  if (!pointer)
    return pluck_refuse(name, "requires a pointer, but found null", 0, 0);
  const int64_t excess = (int64_t)((uintptr_t)pointer % (uintptr_t)alignment);
  if (excess == 0)
    return PLUCK_OK;
  return pluck_refuse(name, "requires a pointer aligned to {0} bytes, but found it off by {1}",
                      alignment, excess);
}

PLUCK_HELPER pluck_status pluck_bad_workspace(const void *workspace, size_t bytes,
                                              int64_t needed) {
  if (bytes < (size_t)needed)
    return pluck_refuse("workspace", "requires {0} bytes, but found {1}", needed,
                        (int64_t)bytes);
  return pluck_bad_pointer(workspace, "workspace", 256, needed == 0);
}

PLUCK_HELPER pluck_status pluck_describe_fault(int64_t site, int64_t position,
                                               int64_t value) {
  if (site < 0 || site >= (int64_t)(sizeof pluck_sites / sizeof pluck_sites[0]))
    site = 0;
  char held[32];
  double real;
  __builtin_memcpy(&real, &value, sizeof real);
  if (pluck_sites[site].is_float)
    snprintf(held, sizeof held, "%g", real);
  else
    snprintf(held, sizeof held, "%lld", (long long)value);
  snprintf(pluck_message, sizeof pluck_message,
           "%.600s: fault in %.60s: %.60s holds %s at position %lld, but %.200s",
           pluck_sites[site].location, pluck_sites[site].op, pluck_sites[site].operand,
           held, (long long)position, pluck_sites[site].rule);
  return PLUCK_FAULT;
}
