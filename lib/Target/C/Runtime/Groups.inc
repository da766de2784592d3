enum { pluck_all_gather, pluck_all_to_all, pluck_all_reduce, pluck_reduce_scatter };

/* What each of `ways` devices holds of a dimension. */
PLUCK_HELPER int64_t pluck_block(int64_t size, int64_t ways) {
  return size / ways + (size % ways > 0);
}

static pluck_status pluck_bad_rank_count(int64_t expected, int64_t found) {
  if (found == expected)
    return PLUCK_OK;
  return pluck_refuse("comm", "requires {0} ranks, but found {1}", expected, found);
}
