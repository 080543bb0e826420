# Compiles a release for OCCD_ARCH against OCCD_SYSROOT, which sysroot.sh makes. Unlike Debian's gcc,
# clang then looks at no header or library of this machine.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES OCCD_ARCH OCCD_SYSROOT)
set(triple ${OCCD_ARCH}-linux-gnu)

if(NOT OCCD_ARCH STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${OCCD_ARCH})
endif()
set(CMAKE_SYSROOT ${OCCD_SYSROOT})
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_C_COMPILER_TARGET ${triple})
set(CMAKE_LINKER /usr/bin/${triple}-ld CACHE FILEPATH "")
foreach(tool ar objcopy ranlib strip)
  string(TOUPPER ${tool} name)
  set(CMAKE_${name} /usr/bin/${triple}-${tool} CACHE FILEPATH "")
endforeach()

# Forced, so that a change here reaches a tree that exists.
get_filename_component(source ${CMAKE_CURRENT_LIST_DIR}/../.. ABSOLUTE)
set(CMAKE_C_FLAGS "-O2 -fstack-protector-strong -D_FORTIFY_SOURCE=2 -fno-addrsig \
-ffile-prefix-map=${source}/= -ffile-prefix-map=${OCCD_SYSROOT}=" CACHE STRING "" FORCE)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS "-static-libgcc -Wl,-z,relro,-z,now,-z,defs,--hash-style=both"
    CACHE STRING "" FORCE)
endforeach()

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${OCCD_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${OCCD_SYSROOT}/usr/lib/${triple}/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")
