<?xml version="1.0" encoding="UTF-8"?>
<!-- The default shared-memory segment is smaller than one 640x480 image, so most frames are lost
     between processes. Only the publisher's segment size matters. UDP is for remote hosts. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <!-- Nodes that start together miss each other's first half second of announcements, and the
           next would come 3 s later. -->
      <builtin>
        <discovery_config>
          <initialAnnouncements>
            <count>25</count>
            <period><nanosec>200000000</nanosec></period>
          </initialAnnouncements>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
