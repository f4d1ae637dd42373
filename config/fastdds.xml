<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS settings for large images between processes on one computer. The default shared-memory
  segment is 0.5 MB, less than one raw image, so best-effort publishers lose nearly every frame.
  It is the sender's segment that counts: give this file to the camera driver too.

  It adds no network transport, so ROS's localhost settings keep their effect. Fast DDS drops a
  whole file over one tag that it does not know, so this holds only tags of both versions 2 and 3.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_images</transport_id>
      <type>SHM</type>
      <segment_size>134217728</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="sparse4d" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_images</transport_id>
      </userTransports>
      <useBuiltinTransports>true</useBuiltinTransports>
      <!-- A first announcement is often missed, and by default the next comes 3 s later. -->
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
