! jobmeter's markers for Fortran. Compile this file with the program, and link with -ljobmeter.
! Trailing blanks are not part of a name, so a padded variable and a literal name the same region.
module jobmeter
  use, intrinsic :: iso_c_binding, only: c_char, c_null_char
  implicit none
  private
  public :: jobmeter_begin, jobmeter_end

  interface
    subroutine begin_in_c(name) bind(C, name="jobmeter_begin")
      import :: c_char
      character(kind=c_char), intent(in) :: name(*)
    end subroutine

    subroutine end_in_c(name) bind(C, name="jobmeter_end")
      import :: c_char
      character(kind=c_char), intent(in) :: name(*)
    end subroutine
  end interface

contains

  ! Both are recursive so that their variables are each thread's own, whatever the compiler's options.

  ! Enters a region, nested in those that are open.
  recursive subroutine jobmeter_begin(name)
    character(*), intent(in) :: name
    call begin_in_c(trim(name) // c_null_char)
  end subroutine

  ! Leaves the region of this name that the same thread entered.
  recursive subroutine jobmeter_end(name)
    character(*), intent(in) :: name
    call end_in_c(trim(name) // c_null_char)
  end subroutine
end module jobmeter
