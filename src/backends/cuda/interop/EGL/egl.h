/* The types of EGL that cudaEGL.h names. */
typedef int EGLint;
