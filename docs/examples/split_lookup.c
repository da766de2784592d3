// Calls split_lookup.mlir, compiled for the CPU, on four MPI ranks.

#include "split_lookup.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { Rows = 10, BlockRows = 3, Width = 4, Ids = 4 };

int main(void) {
  int rank;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  // The last rank has one row, and two of padding.
  float block[BlockRows][Width];
  for (int i = 0; i < BlockRows; ++i)
    for (int j = 0; j < Width; ++j)
      block[i][j] = (float)(rank * BlockRows + i) + 0.25F * (float)j;
  const int32_t ids[Ids] = {9, 0, 4, 7};

  float row[Width];
  size_t bytes = 0;
  pluck_status status = split_lookup_rows_plan(Rows, Ids, NULL, &bytes);
  void *workspace = aligned_alloc(256, bytes);
  if (status == PLUCK_OK)
    status = split_lookup_rows(&block[0][0], Rows, ids, Ids, row, workspace,
                               bytes, (void *)(intptr_t)MPI_COMM_WORLD, NULL);
  if (status == PLUCK_OK)
    status = split_lookup_check(NULL);
  free(workspace);
  if (status != PLUCK_OK) {
    fprintf(stderr, "%s\n", split_lookup_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
    return 1;
  }
  printf("rank %d: %g .. %g\n", rank, row[0], row[Width - 1]);
  MPI_Finalize();
  return 0;
}
