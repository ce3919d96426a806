/* mpi_scenes NAME [COUNT]: small MPI programs whose calls the tests know. Each checks its results.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Far more than a busy machine keeps a rank from running: a report takes twice the spread of a
 * barrier's ends for noise. */
#define LATE_US 200000
#define CHECK(condition) check(condition, #condition)

static int rank, ranks;

static void check(int holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "rank %d: not so: %s\n", rank, what);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

/* In `reversed`, rank 0 of the world is the last. */
static void send_and_receive(MPI_Comm reversed)
{
	double numbers[100] = {rank + 1};
	MPI_Request request;
	MPI_Status status;

	if (rank == 0) {
		MPI_Send(numbers, 3, MPI_DOUBLE, 1, 7, MPI_COMM_WORLD);
		MPI_Isend(numbers, 5, MPI_INT, ranks - 2, 8, reversed, &request);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		MPI_Send(numbers, 1, MPI_INT, MPI_PROC_NULL, 9, MPI_COMM_WORLD);
	} else if (rank == 1) {
		MPI_Recv(numbers, 100, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
			 MPI_STATUS_IGNORE);
		CHECK(numbers[0] == 1);
		MPI_Recv(numbers, 100, MPI_INT, MPI_ANY_SOURCE, 8, reversed, &status);
		CHECK(status.MPI_SOURCE == ranks - 1 && status.MPI_TAG == 8);
	}
	MPI_Sendrecv(numbers, rank + 1, MPI_DOUBLE, (rank + 1) % ranks, 1, numbers + 50, 50,
		     MPI_DOUBLE, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Arguments that the standard says are ignored are invalid here. */
static void gather_and_reduce(MPI_Comm reversed)
{
	int numbers[64] = {0}, sum = rank;

	MPI_Bcast(numbers, 6, MPI_INT, 0, reversed);
	MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	CHECK(sum == ranks * (ranks - 1) / 2);
	MPI_Allgather(MPI_IN_PLACE, 99, MPI_DATATYPE_NULL, numbers, 2, MPI_INT, MPI_COMM_WORLD);
	if (rank == 0)
		MPI_Gather(MPI_IN_PLACE, 99, MPI_DATATYPE_NULL, numbers, 3, MPI_INT, 0,
			   MPI_COMM_WORLD);
	else
		MPI_Gather(numbers, 3, MPI_INT, NULL, 99, MPI_DATATYPE_NULL, 0, MPI_COMM_WORLD);
	MPI_Alltoall(numbers, 4, MPI_INT, numbers + 32, 4, MPI_INT, MPI_COMM_WORLD);
}

static void calls(long count)
{
	MPI_Comm reversed, copy;
	int found;

	(void)count;
	MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
	send_and_receive(reversed);
	gather_and_reduce(reversed);
	MPI_Comm_free(&reversed);
	MPI_Comm_dup(MPI_COMM_WORLD, &copy);
	MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
	CHECK(MPI_Send(&found, 1, MPI_DATATYPE_NULL, 0, 0, copy) != MPI_SUCCESS);
	for (int i = 0; i < 10; i++)
		MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, copy, &found, MPI_STATUS_IGNORE);
	MPI_Barrier(copy);
	MPI_Comm_free(&copy);
}

/* The last rank is late for each barrier. */
static void straggler(long count)
{
	for (long i = 0; i < count; i++) {
		if (rank == ranks - 1)
			usleep(LATE_US);
		MPI_Barrier(MPI_COMM_WORLD);
	}
}

static void barriers(long count)
{
	for (long i = 0; i < count; i++)
		MPI_Barrier(MPI_COMM_WORLD);
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Prints the nanoseconds of a round trip, in which each rank makes two calls, and of a clock
 * reading. */
static void ping_pong(long count)
{
	double message = 0, began;

	MPI_Barrier(MPI_COMM_WORLD);
	began = seconds();
	for (long i = 0; i < 2 * count && rank < 2; i++) {
		if (i % 2 == rank)
			MPI_Send(&message, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD);
		else
			MPI_Recv(&message, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD,
				 MPI_STATUS_IGNORE);
	}
	double trips = seconds() - began;

	began = seconds();
	for (long i = 0; i < count; i++)
		seconds();
	if (rank == 0)
		printf("%f %f\n", trips * 1e9 / (double)count,
		       (seconds() - began) * 1e9 / (double)count);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(long count);
	} scenes[] = {{"calls", calls},
		      {"straggler", straggler},
		      {"barriers", barriers},
		      {"ping_pong", ping_pong}};
	int status = 2;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(*scenes); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			scenes[i].play(argc > 2 ? strtol(argv[2], NULL, 10) : 1);
			status = 0;
		}
	}
	MPI_Finalize();
	return status;
}
