/* awkward CASE: legal programs that a recorder can easily crash, hang or misread. */
#include "common.h"

#include <sys/wait.h>
#include <unistd.h>

__global__ void dawdle(unsigned *data)
{
	for (long long began = clock64(); clock64() - began < 200000000;)
		;
	data[threadIdx.x] += 1;
}

/* The driver answers each of these calls with an error, and does nothing. */
static void refused()
{
	unsigned *data = upload(1), *freed;

	CHECK(cudaMalloc(&freed, 64 << 20));
	CHECK(cudaFree(freed));
	CHECK(cudaMemcpy(data, freed, BYTES, cudaMemcpyDeviceToDevice) == cudaSuccess);
	CHECK(cudaMemcpy(data, numbers(2).data(), size_t(1) << 36, cudaMemcpyHostToDevice) ==
	      cudaSuccess);
	CHECK(cudaFreeHost(data) == cudaSuccess);
	cudaGetLastError();
	mix<<<GRID, BLOCK>>>(data, 1);
	show(data);
}

/* A reset unmaps host memory that the recorder watches. */
static void reset()
{
	unsigned *managed, *pinned;

	CHECK(cudaMallocManaged(&managed, BYTES));
	CHECK(cudaMallocHost(&pinned, BYTES));
	memset(managed, 1, BYTES);
	memset(pinned, 2, BYTES);
	combine<<<GRID, BLOCK>>>(managed, pinned);
	CHECK(cudaDeviceSynchronize());
	show_host(managed);
	CHECK(cudaDeviceReset());
	unsigned *data = upload(1);

	mix<<<GRID, BLOCK>>>(data, 1);
	show(data);
}

/* Each context's module goes with it, and the next one's kernel may get the same handle. */
static void contexts()
{
	CHECK(cuInit(0));
	for (int round = 0; round < 3; round++) {
		unsigned value = 0;
		CUfunction function;
		CUcontext context;
		CUdeviceptr data;
		CUmodule module;
		void *params[] = {&data};
		char code[256];

		snprintf(
			code, sizeof(code),
			".version 7.0\n.target sm_75\n.address_size 64\n"
			".visible .entry put(.param .u64 to) { .reg .u64 a; ld.param.u64 a, [to];\n"
			"st.u32 [a], %d; ret; }\n",
			100 + round);
		CHECK(cuDevicePrimaryCtxRetain(&context, 0));
		CHECK(cuCtxSetCurrent(context));
		CHECK(cuModuleLoadData(&module, code));
		CHECK(cuModuleGetFunction(&function, module, "put"));
		CHECK(cuMemAlloc(&data, sizeof(value)));
		CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, params, nullptr));
		CHECK(cuMemcpyDtoH(&value, data, sizeof(value)));
		CHECK(cuMemFree(data));
		CHECK(cuDevicePrimaryCtxRelease(0));
		show_host(&value, 1);
	}
}

/* A kernel is first loaded while a host function waits in a stream. */
static void lazy()
{
	unsigned *data = upload(1);
	cudaStream_t stream;

	CHECK(cudaStreamCreate(&stream));
	dawdle<<<1, BLOCK, 0, stream>>>(data);
	CHECK(cudaLaunchHostFunc(
		stream, [](void *) {}, nullptr));
	mix<<<GRID, BLOCK, 0, stream>>>(data, 1);
	show(data);
}

/* The child runs its exit handlers while a read-back of the parent's is on its way. */
static void forked()
{
	unsigned *data = upload(1), *host;
	int status = 1;

	CHECK(cudaMallocHost(&host, BYTES));
	dawdle<<<1, BLOCK>>>(data);
	CHECK(cudaMemcpyAsync(host, data, BYTES, cudaMemcpyDeviceToHost));
	if (!fork())
		exit(0);
	wait(&status);
	CHECK(cudaDeviceSynchronize());
	printf("child %d\n", status);
	show_host(host);
}

/* An event is waited for before its device records it, and only a copy orders the two devices. */
static void two_gpus()
{
	cudaEvent_t event;
	int count;

	CHECK(cudaGetDeviceCount(&count));
	if (count < 2) {
		puts("one GPU");
		return;
	}
	unsigned *first = upload(1);

	CHECK(cudaSetDevice(1));
	unsigned *second = upload(2);

	CHECK(cudaEventCreate(&event));
	CHECK(cudaEventSynchronize(event));
	dawdle<<<1, BLOCK>>>(second);
	CHECK(cudaEventRecord(event));
	CHECK(cudaSetDevice(0));
	CHECK(cudaMemcpyPeer(first, 0, second, 1, BYTES));
	mix<<<GRID, BLOCK>>>(first, 1);
	show(first);
}

int main(int, char **argv)
{
	static const named_case cases[] = {
		{"refused", refused}, {"reset", reset},	  {"contexts", contexts},
		{"lazy", lazy},	      {"forked", forked}, {"two_gpus", two_gpus},
	};

	return run_case(cases, argv[1]);
}
