#ifndef GT_FRAMEWORKS_CUPY_H
#define GT_FRAMEWORKS_CUPY_H

/* Python is about to start the extension module with this entry point, so the calling thread has
 * the GIL. Once CuPy is far enough loaded, its pool's blocks on this thread are tensors. */
void gt_cupy_watch(const char *entry_point);

#endif
