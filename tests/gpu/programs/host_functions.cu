/* Host functions with CUDA calls inside them. */
#include <cstdio>
#include <vector>

#define WHOLE __attribute__((noinline, noclone))

__global__ void scale(float *values, int count)
{
	int index = blockIdx.x * blockDim.x + threadIdx.x;

	if (index < count)
		values[index] = values[index] * 0.5f + 1;
}

namespace solver
{
WHOLE float *upload(const std::vector<float> &values)
{
	float *on_gpu = nullptr;

	cudaMalloc(&on_gpu, values.size() * sizeof(float));
	cudaMemcpy(on_gpu, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice);
	return on_gpu;
}

WHOLE bool step(float *on_gpu, int count)
{
	scale<<<(count + 255) / 256, 256>>>(on_gpu, count);
	return cudaDeviceSynchronize() == cudaSuccess;
}

WHOLE bool download(std::vector<float> &values, const float *on_gpu)
{
	return cudaMemcpy(values.data(), on_gpu, values.size() * sizeof(float),
			  cudaMemcpyDeviceToHost) == cudaSuccess;
}
} // namespace solver

int main()
{
	std::vector<float> values(1 << 20, 1026);
	float *on_gpu = solver::upload(values);
	bool succeeded = true;

	for (int i = 0; i < 10; i++)
		succeeded &= solver::step(on_gpu, (int)values.size());
	succeeded &= solver::download(values, on_gpu);
	std::printf("%g\n", values.back());
	return !succeeded;
}
