/* faults KIND CULPRIT LAUNCHES: one launch among many misbehaves. */
#include "common.h"

#include <nvtx3/nvToolsExt.h>
#include <string>

enum misdeed {
	NONE,
	WILD,
	HANG,
	RACE,
	OVERRUN,
	CROWDED
};

/* Not a multiple of the driver's alignment, so that an overrun lands in no other allocation. */
constexpr int SHORT_COUNT = COUNT - 32;

extern "C" __global__ void work(unsigned *data, unsigned *tickets, int misdeed)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;

	if (i < SHORT_COUNT)
		data[i] = data[i] * 31 +
			  (misdeed == RACE ? atomicAdd(tickets, 1) + (unsigned)clock64() : i);
	if (i == 0 && misdeed == WILD)
		data[1ull << 36] = 1;
	if (i == 0 && misdeed == OVERRUN)
		data[SHORT_COUNT] = 1;
	/* Into the next allocation, where the driver packs them. */
	if (i == 0 && misdeed == CROWDED)
		tickets[COUNT] = 1;
	/* It ends by itself, since the card may be shared. */
	for (long long began = clock64();
	     i == 0 && misdeed == HANG && clock64() - began < 5000000000;)
		;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	std::string kind = argv[1];
	int culprit = atoi(argv[2]), launches = atoi(argv[3]);
	misdeed wrong = kind == "hang"	    ? HANG
			: kind == "race"    ? RACE
			: kind == "overrun" ? OVERRUN
			: kind == "crowded" ? CROWDED
			: kind == "none"    ? NONE
					    : WILD;
	std::vector<unsigned> back(SHORT_COUNT);
	unsigned *data, *tickets = upload(1);
	cudaGraphExec_t exec;
	cudaStream_t stream;
	cudaGraph_t graph;

	CHECK(cudaStreamCreate(&stream));
	CHECK(cudaMalloc(&data, SHORT_COUNT * sizeof(unsigned)));
	CHECK(cudaMemcpy(data, numbers(2).data(), SHORT_COUNT * sizeof(unsigned),
			 cudaMemcpyHostToDevice));
	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	for (int node = 0; node < 8; node++)
		work<<<GRID, BLOCK, 0, stream>>>(data, tickets, node == 5 ? WILD : NONE);
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiate(&exec, graph));
	for (int launch = 0; launch < launches; launch++) {
		nvtxRangePushA(("batch " + std::to_string(launch)).c_str());
		if (launch == culprit && kind == "graph")
			cudaGraphLaunch(exec, stream);
		else
			work<<<GRID, BLOCK, 0, stream>>>(data, tickets,
							 launch == culprit ? wrong : NONE);
		nvtxRangePop();
	}
	CHECK(cudaMemcpy(back.data(), data, SHORT_COUNT * sizeof(unsigned),
			 cudaMemcpyDeviceToHost));
	show_host(back.data(), SHORT_COUNT);
}
