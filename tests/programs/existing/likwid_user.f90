! LIKWID's Fortran markers, with one tag as a literal and as a padded variable.
program likwid_user
  use likwid
  implicit none
  character(32) :: padded = "triad"
  integer :: event_count = 1, calls
  double precision :: events(1), seconds

  call likwid_markerInit()
  call likwid_markerThreadInit()
  call likwid_markerRegisterRegion("triad")
  call likwid_markerResetRegion(padded)
  call likwid_markerStartRegion("triad")
  call likwid_markerStopRegion(padded)
  call likwid_markerStartRegion(padded)
  call likwid_markerStopRegion("triad")
  call likwid_markerGetRegion(padded, event_count, events, seconds, calls)
  call likwid_markerNextGroup()
  call likwid_markerClose()
  print "(i0, 1x, i0)", event_count, calls
end program
