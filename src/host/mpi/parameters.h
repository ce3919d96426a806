/* GT_MPI_EACH_N(X) lists X(1) to X(N), with commas between. */
#ifndef GT_HOST_MPI_PARAMETERS_H
#define GT_HOST_MPI_PARAMETERS_H

#define GT_MPI_EACH_0(X)
#define GT_MPI_EACH_1(X) X(1)
#define GT_MPI_EACH_2(X) GT_MPI_EACH_1(X), X(2)
#define GT_MPI_EACH_3(X) GT_MPI_EACH_2(X), X(3)
#define GT_MPI_EACH_4(X) GT_MPI_EACH_3(X), X(4)
#define GT_MPI_EACH_5(X) GT_MPI_EACH_4(X), X(5)
#define GT_MPI_EACH_6(X) GT_MPI_EACH_5(X), X(6)
#define GT_MPI_EACH_7(X) GT_MPI_EACH_6(X), X(7)
#define GT_MPI_EACH_8(X) GT_MPI_EACH_7(X), X(8)
#define GT_MPI_EACH_9(X) GT_MPI_EACH_8(X), X(9)
#define GT_MPI_EACH_10(X) GT_MPI_EACH_9(X), X(10)
#define GT_MPI_EACH_11(X) GT_MPI_EACH_10(X), X(11)
#define GT_MPI_EACH_12(X) GT_MPI_EACH_11(X), X(12)
#define GT_MPI_EACH_13(X) GT_MPI_EACH_12(X), X(13)

#endif
