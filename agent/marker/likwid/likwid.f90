! jobmeter's stand-in for LIKWID's Fortran module. Compile it with the program, and link with -ljobmeter-likwid.
module likwid
  implicit none

  interface
    subroutine likwid_markerInit()
    end subroutine

    subroutine likwid_markerThreadInit()
    end subroutine

    subroutine likwid_markerNextGroup()
    end subroutine

    subroutine likwid_markerClose()
    end subroutine

    subroutine likwid_markerRegisterRegion(regionTag)
      character(*), intent(in) :: regionTag
    end subroutine

    subroutine likwid_markerStartRegion(regionTag)
      character(*), intent(in) :: regionTag
    end subroutine

    subroutine likwid_markerStopRegion(regionTag)
      character(*), intent(in) :: regionTag
    end subroutine

    subroutine likwid_markerResetRegion(regionTag)
      character(*), intent(in) :: regionTag
    end subroutine

    subroutine likwid_markerWriteFile(markerfile)
      character(*), intent(in) :: markerfile
    end subroutine

    subroutine likwid_markerGetRegion(regionTag, nr_events, events, time, count)
      character(*), intent(in) :: regionTag
      integer :: nr_events, count
      double precision :: events(*), time
    end subroutine
  end interface
end module likwid
