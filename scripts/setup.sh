#!/usr/bin/env bash
# Set up .venv: the package with every extra, and ROS 2 unless one is sourced.
# It does nothing when .venv is up to date. PYTHON chooses the interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=$PWD/.venv
python=${PYTHON:-python3}

need() { # WHAT PACKAGES COMMAND...
    "${@:3}" &>/dev/null && return
    echo "$1 is missing. On Debian or Ubuntu: sudo apt install $2" >&2
    exit 1
}

if [[ -n ${ROS_DISTRO:-} && ${AMENT_PREFIX_PATH:-$venv} != "$venv" ]]; then
    ros=$ROS_DISTRO
elif [[ $(uname -sm) == "Linux x86_64" ]]; then
    ros=wheels
else
    ros=none
fi

stamp=$venv/setup.stamp
inputs="$ros $(cat setup.py scripts/setup.sh scripts/ros/*.* scripts/ros/*/msg/* | cksum)"
[[ -f $stamp && $(<"$stamp") == "$inputs" ]] && exit

need "Python 3.10 or later" python3 "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'
need "Python's venv module" python3-venv "$python" -c 'import ensurepip, venv'
pins=()
case $ros in
wheels)
    need CMake cmake cmake --version
    need "A C++ compiler" build-essential "${CXX:-c++}" --version
    need Python.h python3-dev "$python" -c \
        'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")'
    echo "No ROS 2 is sourced, so ROS 2 Jazzy goes into .venv (about a minute)."
    PYTHON=$python scripts/ros/setup.sh "$venv"
    grep -q AMENT_PREFIX_PATH "$venv/bin/activate" ||
        echo 'export AMENT_PREFIX_PATH=${AMENT_PREFIX_PATH:-$VIRTUAL_ENV}' >>"$venv/bin/activate"
    ;;
none)
    echo "ROS 2 is not sourced and has no wheels for this platform: setting up all but the nodes."
    "$python" -m venv "$venv"
    ;;
*)
    if [[ -e $venv/share/rclpy ]]; then
        echo ".venv holds a ROS 2 of its own. Delete it to use the sourced $ros." >&2
        exit 1
    fi
    need "rclpy for $python" "ros-$ros-rclpy" "$python" -c 'import rclpy'
    need vision_msgs "ros-$ros-vision-msgs" "$python" -c 'import vision_msgs.msg'
    "$python" -m venv --system-site-packages "$venv"
    # ROS's compiled modules need the major version of NumPy that they were built with.
    pins=("$("$python" -c 'import numpy; print(f"numpy=={numpy.__version__[0]}.*")')")
    ;;
esac

echo "Installing the Python packages (several GB with PyTorch, a few minutes)."
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile --use-pep517 \
    --editable '.[dev]' ${pins[@]+"${pins[@]}"}
echo "$inputs" >"$stamp"
