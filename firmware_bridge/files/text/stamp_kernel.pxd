# The C layout of stamp_kernel.py, so that rows_kernel.py calls it directly.

cimport cython

@cython.final
cdef class StampReader:
    cdef double value
    cdef int integer
    cdef int date_order
    cdef bint may_hold_blanks
    cdef const unsigned char[::1] months
    cdef Py_ssize_t date_at
    cdef Py_ssize_t date_length
    cdef double date_s

    cdef Py_ssize_t read(self, const unsigned char* text, Py_ssize_t at, bint comma_is_mark) noexcept nogil
    cdef Py_ssize_t _read_month_name(self, const unsigned char* text, Py_ssize_t at) noexcept nogil
    cdef Py_ssize_t _read_date(self, const unsigned char* text, Py_ssize_t at) noexcept nogil
    cdef Py_ssize_t _read_clock(self, const unsigned char* text, Py_ssize_t at, bint comma_is_mark) noexcept nogil
    cdef Py_ssize_t _read_zone(self, const unsigned char* text, Py_ssize_t at) noexcept nogil
    cdef Py_ssize_t _read_integer(self, const unsigned char* text, Py_ssize_t at) noexcept nogil
