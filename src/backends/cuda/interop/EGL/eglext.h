/* The types of EGL extensions that cudaEGL.h names. */
typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR;
