/* What pluck-run needs of MPI. Implementations differ in their ABI, so mpicc builds this. */
#include <mpi.h>
#include <stdint.h>

void *pluck_job_start(int *rank, int *ranks, int *local_rank) {
  MPI_Comm node;
  int provided;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, ranks);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, local_rank);
  MPI_Comm_free(&node);
  return (void *)(intptr_t)MPI_COMM_WORLD;
}

void pluck_job_broadcast(void *data, int bytes, int root) {
  MPI_Bcast(data, bytes, MPI_BYTE, root, MPI_COMM_WORLD);
}

int pluck_job_least(int number) {
  MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  return number;
}

void pluck_job_merge(void *data, int bytes, int rank) {
  MPI_Reduce(rank == 0 ? MPI_IN_PLACE : data, data, bytes, MPI_BYTE, MPI_BOR, 0, MPI_COMM_WORLD);
}

void pluck_job_end(int status) {
  if (status)
    MPI_Abort(MPI_COMM_WORLD, status);
  MPI_Finalize();
}
