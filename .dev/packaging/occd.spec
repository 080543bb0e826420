# package.sh has built occd, and installed it in the folder that it names as "installed".

# The files are stripped already, and may be of another architecture.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
# RHEL 8's rpm reads these, also in FIPS mode.
%global _binary_payload w6.xzdio
%global _binary_filedigest_algorithm 8
%global _buildhost occd.invalid
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1
%global __provides_exclude_from ^/usr/lib64/occd/
%global units occd.socket occd.service

Name: occd
Version: %{occd_version}
Release: 1
Summary: Daemon that tells whether a GPU grid is resident all at once
# rpm insists on this field.
License: Unspecified
Group: System/Daemons
Packager: %{maintainer}
Requires(post): systemd
Requires(preun): systemd
Requires(postun): systemd

%description
The blocks of a persistent kernel wait for one another, so a grid that is too
large hangs. occd tells a scheduler, an admin or a framework beforehand
whether a grid fits, on NVIDIA and AMD GPUs.

This package holds the service and its command line, occ.

%package libs
Summary: Client libraries of the GPU occupancy daemon
Group: System/Libraries
Recommends: occd

%description libs
liboccd asks occd whether a GPU grid is resident all at once, and never opens
a GPU itself. liboccd-inspect reads the kernels of a build.

%package devel
Summary: Development files of the GPU occupancy daemon's libraries
Group: Development/Libraries
Requires: occd-libs = %{version}-%{release}

%description devel
The headers, the static libraries, and the files for pkg-config and CMake, of
both liboccd and liboccd-inspect.

%prep

%build

%install
cp -a "%{installed}/." "%{buildroot}"
gzip -9n "%{buildroot}"/usr/share/man/man*/*
chmod 755 "%{buildroot}"/usr/lib64/*.so.* "%{buildroot}"/usr/lib64/occd/*.so
for package in occd occd-libs occd-devel; do
    install -D -m 644 "%{notices}" "%{buildroot}/usr/share/licenses/$package/NOTICES.txt"
done

%post
systemd-sysusers occd.conf
if [ "$1" = 1 ]; then
    systemctl --quiet enable %{units} || :
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" = 1 ]; then
        systemctl start %{units} || :
    else
        # The socket stays open, so that clients wait for the new daemon.
        systemctl try-restart occd.service || :
    fi
fi

%preun
if [ "$1" = 0 ]; then
    systemctl --quiet disable occd-export.timer %{units} || :
    if [ -d /run/systemd/system ]; then
        systemctl stop occd-export.timer %{units} || :
    fi
fi

%postun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%post libs -p /sbin/ldconfig

%postun libs -p /sbin/ldconfig

%files
%license /usr/share/licenses/occd
%config(noreplace) /etc/default/occd
%doc /usr/share/doc/occd
/usr/bin/*
/usr/libexec/occd
/usr/lib/systemd/system/*
/usr/lib/sysusers.d/*
/usr/lib/udev/rules.d/*
/usr/share/bash-completion
/usr/share/man/man*/*
/usr/share/occd
/usr/share/zsh

%files libs
%license /usr/share/licenses/occd-libs
/usr/lib64/*.so.*
/usr/lib64/occd

%files devel
%license /usr/share/licenses/occd-devel
/usr/include/*
/usr/lib64/*.a
/usr/lib64/*.so
/usr/lib64/cmake
/usr/lib64/pkgconfig/*

%changelog
* %{day} %{maintainer} - %{version}-%{release}
- Version %{version}.
