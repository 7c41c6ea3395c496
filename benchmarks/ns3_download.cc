// CUBIC downloads with HyStart and SACK over one bottleneck, for ns-3.37. Prints how long they took in seconds.
// Arguments: megabytes, the link's Mb/s, the RTT in ms, the queue in packets, and the number of flows.

#include "ns3/applications-module.h"
#include "ns3/core-module.h"
#include "ns3/internet-module.h"
#include "ns3/point-to-point-module.h"
#include "ns3/traffic-control-module.h"

#include <iostream>

using namespace ns3;

static uint64_t missingBytes;

static void OnData(Ptr<const Packet> packet, const Address&) {
    missingBytes -= packet->GetSize();
    if (missingBytes == 0) {
        Simulator::Stop();
    }
}

int main(int argc, char** argv) {
    if (argc != 6) {
        std::cerr << "Give megabytes, Mb/s, the RTT in ms, the queue in packets, and the number of flows.\n";
        return 2;
    }
    const int flows = std::stoi(argv[5]);
    const uint64_t flowBytes = std::stod(argv[1]) * 1e6;
    missingBytes = flows * flowBytes;
    const uint32_t bufferBytes = 1 << 26;  // Never the limit
    Config::SetDefault("ns3::TcpL4Protocol::SocketType", TypeIdValue(TcpCubic::GetTypeId()));
    Config::SetDefault("ns3::TcpSocket::SegmentSize", UintegerValue(1448));
    Config::SetDefault("ns3::TcpSocket::SndBufSize", UintegerValue(bufferBytes));
    Config::SetDefault("ns3::TcpSocket::RcvBufSize", UintegerValue(bufferBytes));

    // Two nodes and no queue discipline: the least that ns-3 can be asked to do.
    NodeContainer nodes(2);
    InternetStackHelper().Install(nodes);
    PointToPointHelper link;
    link.SetDeviceAttribute("DataRate", DataRateValue(DataRate(std::stod(argv[2]) * 1e6)));
    link.SetChannelAttribute("Delay", TimeValue(Seconds(std::stod(argv[3]) / 2000)));
    link.SetQueue("ns3::DropTailQueue", "MaxSize", StringValue(std::string(argv[4]) + "p"));
    NetDeviceContainer devices = link.Install(nodes);
    Ipv4InterfaceContainer ends = Ipv4AddressHelper("10.0.0.0", "255.255.255.0").Assign(devices);
    TrafficControlHelper().Uninstall(devices);

    InetSocketAddress receiver(ends.GetAddress(1), 5001);
    ApplicationContainer sink = PacketSinkHelper("ns3::TcpSocketFactory", receiver).Install(nodes.Get(1));
    sink.Get(0)->TraceConnectWithoutContext("Rx", MakeCallback(&OnData));
    BulkSendHelper sender("ns3::TcpSocketFactory", receiver);
    sender.SetAttribute("MaxBytes", UintegerValue(flowBytes));
    sender.SetAttribute("SendSize", UintegerValue(1448));
    for (int flow = 0; flow < flows; flow++) {
        sender.Install(nodes.Get(0));
    }

    Simulator::Run();
    std::cout << Simulator::Now().GetSeconds() << "\n";
    Simulator::Destroy();
    return missingBytes != 0;
}
