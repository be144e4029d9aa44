# The C layout of number_kernel.py, so that rows_kernel.py calls it directly.

cimport cython

@cython.final
cdef class NumberRounder:
    cdef double value
    cdef double nan
    cdef double[:, ::1] powers

    cdef Py_ssize_t finish(
        self,
        const unsigned char* text,
        Py_ssize_t begin,
        Py_ssize_t at,
        unsigned long long digits,
        Py_ssize_t decimals,
    ) noexcept nogil
    cdef double _scaled(self, unsigned long long digits, Py_ssize_t power) noexcept nogil
