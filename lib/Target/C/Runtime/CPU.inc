/* A site, a position and a value. Site 0 means no fault. */
#ifndef pluck_fault
static int64_t pluck_fault[3];
#endif

/* The object file calls this. */
void pluck_report_fault(int64_t site, int64_t position, int64_t value);
void pluck_report_fault(int64_t site, int64_t position, int64_t value) {
  pthread_mutex_lock(&pluck_mutex);
  if (pluck_fault[0] == 0) {
    pluck_fault[0] = site;
    pluck_fault[1] = position;
    pluck_fault[2] = value;
  }
  pthread_mutex_unlock(&pluck_mutex);
}

static pluck_status pluck_load(void) { return PLUCK_OK; }

static pluck_status pluck_check(void *stream) {
  pluck_status status = PLUCK_OK;
  (void)stream;
  pthread_mutex_lock(&pluck_mutex);
  if (pluck_fault[0] != 0)
    status = pluck_describe_fault(pluck_fault[0], pluck_fault[1], pluck_fault[2]);
  pluck_fault[0] = 0;
  pthread_mutex_unlock(&pluck_mutex);
  return status;
}
