<?xml version="1.0" encoding="UTF-8"?>
<!--
  The nodes' own Fast DDS profile: the default transports, with a larger shared-memory segment.

  All of a process's topics are sent through one segment. What a stalled subscriber has not read
  stays in it, and Fast DDS evicts only until enough bytes are free, not until they are contiguous.
  Once a full segment is fragmented, sends fail silently, to healthy subscribers too.
  A segment holds port_queue_capacity buffers of at most 64 KiB, so this one runs out of buffers
  before it runs out of bytes, and then the oldest is evicted. 384 of them hold one 4K image.
-->
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>ctx_perception_shm</transport_id>
        <type>SHM</type>
        <segment_size>25165824</segment_size>
        <port_queue_capacity>384</port_queue_capacity>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="ctx_perception" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>ctx_perception_shm</transport_id>
        </userTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
