#include "scenes.h"

static const cl_image_format rgba = {CL_RGBA, CL_UNSIGNED_INT8};
static const size_t corner[3];

static cl_mem new_image(cl_image_desc description, void *content)
{
	cl_mem image = clCreateImage(context, content ? CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE,
				     &rgba, &description, content, NULL);

	REQUIRE(image);
	return image;
}

static void see_image(cl_mem image, const size_t *region)
{
	cl_uint content[COUNT] = {0};

	CHECK(clEnqueueReadImage(queue, image, CL_TRUE, corner, region, 0, 0, content, 0, NULL,
				 NULL));
	see(content, BYTES);
}

SCENE(sampled_images)
{
	open_program();
	cl_mem from = clCreateImage2D(context, CL_MEM_HOST_NO_ACCESS | CL_MEM_COPY_HOST_PTR, &rgba,
				      32, 32, 0, numbers(1), NULL);
	cl_mem to = clCreateImage2D(context, CL_MEM_WRITE_ONLY, &rgba, 32, 32, 0, NULL, NULL);
	cl_mem buffer = buffer_of(2);
	cl_kernel kernel = new_kernel(program, "sample");
	cl_sampler samplers[] = {
		clCreateSampler(context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST,
				NULL),
		clCreateSamplerWithProperties(
			context,
			(cl_sampler_properties[]){CL_SAMPLER_NORMALIZED_COORDS, CL_FALSE,
						  CL_SAMPLER_ADDRESSING_MODE, CL_ADDRESS_CLAMP,
						  CL_SAMPLER_FILTER_MODE, CL_FILTER_NEAREST, 0},
			NULL),
	};

	CHECK(clSetKernelArg(kernel, 0, sizeof(buffer), &buffer));
	CHECK(clSetKernelArg(kernel, 1, sizeof(from), &from));
	CHECK(clSetKernelArg(kernel, 3, sizeof(to), &to));
	for (size_t i = 0; i < 2; i++) {
		CHECK(clSetKernelArg(kernel, 2, sizeof(cl_sampler), &samplers[i]));
		launch(queue, kernel, NULL, NULL);
		see_buffer(queue, buffer);
		see_image(to, (size_t[]){32, 32, 1});
		CHECK(clReleaseSampler(samplers[i]));
	}
}

static void change_through_map(cl_mem image, const size_t *origin, const size_t *region)
{
	size_t row_pitch, slice_pitch;
	cl_uint *mapped =
		clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, origin, region,
				  &row_pitch, &slice_pitch, 0, NULL, NULL, NULL);

	REQUIRE(mapped);
	mapped[1] += mapped[0];
	CHECK(clEnqueueUnmapMemObject(queue, image, mapped, 0, NULL, NULL));
}

/* With the argument "lenient", a refusal is only printed. */
static void attempt(cl_int status)
{
	printf("%d ", status);
	REQUIRE(status == CL_SUCCESS || strcmp(argument, "lenient") == 0);
}

static void move_pixels(cl_image_desc description, const size_t *whole)
{
	const size_t origin[] = {1, whole[1] > 1, whole[2] > 1};
	const size_t part[] = {4, whole[1] > 1 ? 3 : 1, whole[2] > 1 ? 2 : 1};
	cl_mem first = new_image(description, numbers(1)),
	       second = new_image(description, numbers(2));
	cl_mem buffer = buffer_of(3);

	attempt(clEnqueueWriteImage(queue, first, CL_TRUE, origin, part, 64, 0, numbers(4), 0, NULL,
				    NULL));
	attempt(clEnqueueCopyImage(queue, first, second, corner, origin, part, 0, NULL, NULL));
	attempt(clEnqueueCopyImageToBuffer(queue, second, buffer, corner, part, 16, 0, NULL, NULL));
	attempt(clEnqueueCopyBufferToImage(queue, buffer, first, 8, corner, part, 0, NULL, NULL));
	attempt(clEnqueueFillImage(queue, second, (cl_uint[]){1, 2, 3, 4}, corner, part, 0, NULL,
				   NULL));
	change_through_map(first, origin, part);
	see_image(first, whole);
	see_image(second, whole);
	see_buffer(queue, buffer);
}

SCENE(image_transfers)
{
	open_device();
	move_pixels((cl_image_desc){CL_MEM_OBJECT_IMAGE1D, .image_width = 16},
		    (size_t[]){16, 1, 1});
	move_pixels((cl_image_desc){CL_MEM_OBJECT_IMAGE2D, 16, .image_height = 8},
		    (size_t[]){16, 8, 1});
	move_pixels((cl_image_desc){CL_MEM_OBJECT_IMAGE3D, 16, 8, .image_depth = 4},
		    (size_t[]){16, 8, 4});
	move_pixels((cl_image_desc){CL_MEM_OBJECT_IMAGE2D_ARRAY, 16, 8, .image_array_size = 4},
		    (size_t[]){16, 8, 4});
	move_pixels((cl_image_desc){CL_MEM_OBJECT_IMAGE1D_ARRAY, 16, .image_array_size = 4},
		    (size_t[]){16, 4, 1});
}

SCENE(image_of_buffer)
{
	open_program();
	cl_mem buffer = buffer_of(1), result = buffer_of(2);
	cl_mem image = new_image(
		(cl_image_desc){CL_MEM_OBJECT_IMAGE1D_BUFFER, COUNT, .buffer = buffer}, NULL);
	cl_kernel kernel = new_kernel(program, "unpack");

	stir(queue, buffer, 1, NULL, NULL);
	/* PoCL 3.1 crashes on this. */
	if (strcmp(argument, "fill") == 0)
		CHECK(clEnqueueFillImage(queue, image, (cl_uint[]){1, 2, 3, 4}, (size_t[]){5, 0, 0},
					 (size_t[]){9, 1, 1}, 0, NULL, NULL));
	CHECK(clSetKernelArg(kernel, 0, sizeof(result), &result));
	CHECK(clSetKernelArg(kernel, 1, sizeof(image), &image));
	launch(queue, kernel, NULL, NULL);
	see_buffer(queue, result);
	see_image(image, (size_t[]){COUNT, 1, 1});
}
