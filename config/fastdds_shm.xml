<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS profile for camera images between processes on one machine.
  The default shared-memory segment (512 KiB) is smaller than one 720p frame (2.6 MiB), so
  best-effort subscribers lose frames. This one takes 64 MiB of /dev/shm for each process.
  Use it in the shell that starts the camera:
    export FASTRTPS_DEFAULT_PROFILES_FILE=/path/to/fastdds_shm.xml
  From Kilted on, the variable is FASTDDS_DEFAULT_PROFILES_FILE.
-->
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>large_shm</transport_id>
        <type>SHM</type>
        <segment_size>67108864</segment_size>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>udp</transport_id>
        <type>UDPv4</type>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="large_images" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>large_shm</transport_id>
          <transport_id>udp</transport_id>
        </userTransports>
        <useBuiltinTransports>false</useBuiltinTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
