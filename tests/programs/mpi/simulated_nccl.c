/* A test double for NCCL and RCCL, which need a GPU. It moves nothing. */
#include "backends/nccl/headers.h"

#include <stdlib.h>

struct ncclComm {
	int ranks;
	int rank;
};

static ncclResult_t create(ncclComm_t *comm, int ranks, int rank)
{
	*comm = malloc(sizeof(**comm));
	if (!*comm)
		return ncclSystemError;
	**comm = (struct ncclComm){ranks, rank};
	return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
	return commId.bytes[0] ? create(comm, nranks, rank) : ncclInvalidArgument;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm, void *config)
{
	(void)color;
	(void)config;
	return create(newcomm, comm->ranks, key);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
	free(comm);
	return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count)
{
	*count = comm->ranks;
	return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
	*rank = comm->rank;
	return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
			   ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
			   ncclStream_t stream)
{
	(void)sendbuff, (void)recvbuff, (void)count, (void)datatype, (void)op, (void)stream;
	return comm ? ncclSuccess : ncclInvalidArgument;
}
