// Prints the sum of all ranks and torch's variables. The rank that the first argument names fails.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
  int rank = 0;
  int sum = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (argc > 1 && strcmp(argv[1], getenv("RANK")) == 0) {
    fputs("error: told to fail\n", stderr);
    return 3;
  }
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("rank %d is %s of %s, local %s on %s, sum %d\n", rank, getenv("RANK"), getenv("WORLD_SIZE"),
         getenv("LOCAL_RANK"), getenv("SM_CURRENT_HOST"), sum);
  return MPI_Finalize();
}
