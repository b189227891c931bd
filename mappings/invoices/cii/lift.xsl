<?xml version="1.0" encoding="UTF-8"?>
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:tw="urn:triplewire:" xmlns:inv="urn:triplewire:invoice:"
    xmlns:rsm="urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100"
    xmlns:ram="urn:un:unece:uncefact:data:standard:ReusableAggregateBusinessInformationEntity:100"
    exclude-result-prefixes="tw rsm ram">
  <xsl:import href="../../common/facts.xsl"/>
  <xsl:import href="../common/invoice.xsl"/>

  <!-- Lines are a flat list, in which a sub-line names its parent. -->
  <xsl:key name="line" match="ram:AssociatedDocumentLineDocument" use="normalize-space(ram:LineID)"/>
  <xsl:key name="parts" match="ram:AssociatedDocumentLineDocument[normalize-space(ram:ParentLineID)]"
      use="normalize-space(ram:ParentLineID[. != ../ram:LineID])"/>

  <!-- An envelope -->
  <xsl:template match="*" mode="facts">
    <xsl:apply-templates select="rsm:CrossIndustryInvoice[1]" mode="facts"/>
  </xsl:template>

  <xsl:template match="rsm:CrossIndustryInvoice" mode="facts">
    <xsl:variable name="trade" select="rsm:SupplyChainTradeTransaction"/>
    <xsl:variable name="agreement" select="$trade/ram:ApplicableHeaderTradeAgreement"/>
    <xsl:variable name="settlement" select="$trade/ram:ApplicableHeaderTradeSettlement"/>
    <xsl:variable name="sums" select="$settlement/ram:SpecifiedTradeSettlementHeaderMonetarySummation"/>
    <xsl:variable name="currency" select="normalize-space($settlement/ram:InvoiceCurrencyCode)"/>

    <xsl:call-template name="kind-and-totals">
      <xsl:with-param name="type-code" select="rsm:ExchangedDocument/ram:TypeCode"/>
      <xsl:with-param name="net" select="$sums/ram:TaxBasisTotalAmount"/>
      <!-- A second total gives the VAT in the seller's accounting currency. -->
      <xsl:with-param name="tax" select="$sums/ram:TaxTotalAmount[not(@currencyID[normalize-space() != $currency])]"/>
      <xsl:with-param name="total" select="$sums/ram:GrandTotalAmount"/>
    </xsl:call-template>
    <inv:number text="{rsm:ExchangedDocument/ram:ID}"/>
    <inv:issued date="{rsm:ExchangedDocument/ram:IssueDateTime}"/>
    <inv:due date="{$settlement/ram:SpecifiedTradePaymentTerms/ram:DueDateDateTime}"/>
    <inv:currency upper="{$currency}"/>
    <inv:lineTotal decimal="{$sums/ram:LineTotalAmount}"/>
    <inv:prepaid decimal="{$sums/ram:TotalPrepaidAmount}"/>
    <inv:payable decimal="{$sums/ram:DuePayableAmount}"/>
    <inv:buyerReference text="{$agreement/ram:BuyerReference}"/>
    <inv:orderReference text="{$agreement/ram:BuyerOrderReferencedDocument/ram:IssuerAssignedID}"/>
    <inv:contractReference text="{$agreement/ram:ContractReferencedDocument/ram:IssuerAssignedID}"/>
    <xsl:for-each select="$settlement/ram:InvoiceReferencedDocument">
      <inv:precedingInvoice text="{ram:IssuerAssignedID}"/>
    </xsl:for-each>
    <inv:delivered
        date="{$trade/ram:ApplicableHeaderTradeDelivery/ram:ActualDeliverySupplyChainEvent/ram:OccurrenceDateTime}"/>
    <inv:periodStart date="{$settlement/ram:BillingSpecifiedPeriod/ram:StartDateTime}"/>
    <inv:periodEnd date="{$settlement/ram:BillingSpecifiedPeriod/ram:EndDateTime}"/>
    <inv:paymentReference text="{$settlement/ram:PaymentReference}"/>
    <xsl:for-each select="$settlement/ram:SpecifiedTradeSettlementPaymentMeans">
      <inv:paymentMeans text="{ram:TypeCode}"/>
      <xsl:apply-templates mode="account"
          select="ram:PayeePartyCreditorFinancialAccount/*[self::ram:IBANID or self::ram:ProprietaryID]"/>
    </xsl:for-each>

    <inv:seller><xsl:apply-templates select="$agreement/ram:SellerTradeParty" mode="party"/></inv:seller>
    <inv:buyer><xsl:apply-templates select="$agreement/ram:BuyerTradeParty" mode="party"/></inv:buyer>
    <inv:payee><xsl:apply-templates select="$settlement/ram:PayeeTradeParty" mode="party"/></inv:payee>

    <xsl:for-each select="$settlement/ram:ApplicableTradeTax">
      <inv:vat>
        <inv:taxable decimal="{ram:BasisAmount}"/>
        <inv:amount decimal="{ram:CalculatedAmount}"/>
        <inv:vatCategory text="{ram:CategoryCode}"/>
        <inv:vatRate decimal="{ram:RateApplicablePercent}"/>
      </inv:vat>
    </xsl:for-each>
    <xsl:for-each select="$trade/ram:IncludedSupplyChainTradeLineItem">
      <xsl:variable name="parent"
          select="normalize-space(ram:AssociatedDocumentLineDocument/ram:ParentLineID[. != ../ram:LineID])"/>
      <xsl:if test="not($parent and key('line', $parent))">
        <inv:line><xsl:apply-templates select="." mode="line"/></inv:line>
      </xsl:if>
    </xsl:for-each>
  </xsl:template>

  <xsl:template match="*" mode="party">
    <inv:name text="{ram:Name}"/>
    <inv:tradingName text="{ram:SpecifiedLegalOrganization/ram:TradingBusinessName}"/>
    <inv:legalId text="{ram:SpecifiedLegalOrganization/ram:ID}"/>
    <xsl:apply-templates mode="vat-id"
        select="ram:SpecifiedTaxRegistration/ram:ID[@schemeID = 'VA' or @schemeID = 'VAT']"/>
    <inv:endpoint text="{ram:URIUniversalCommunication/ram:URIID}"/>
    <inv:city text="{ram:PostalTradeAddress/ram:CityName}"/>
    <inv:postalCode text="{ram:PostalTradeAddress/ram:PostcodeCode}"/>
    <inv:country upper="{ram:PostalTradeAddress/ram:CountryID}"/>
  </xsl:template>

  <xsl:template match="*" mode="line">
    <xsl:variable name="id" select="normalize-space(ram:AssociatedDocumentLineDocument/ram:LineID)"/>
    <xsl:variable name="quantity" select="ram:SpecifiedLineTradeDelivery/ram:BilledQuantity"/>
    <xsl:variable name="settlement" select="ram:SpecifiedLineTradeSettlement"/>
    <inv:lineId text="{$id}"/>
    <inv:amount decimal="{$settlement/ram:SpecifiedTradeSettlementLineMonetarySummation/ram:LineTotalAmount}"/>
    <inv:quantity decimal="{$quantity}"/>
    <inv:unit text="{$quantity/@unitCode}"/>
    <inv:price decimal="{ram:SpecifiedLineTradeAgreement/ram:NetPriceProductTradePrice/ram:ChargeAmount}"/>
    <inv:itemName text="{tw:first(ram:SpecifiedTradeProduct/ram:Name, ram:SpecifiedTradeProduct/ram:Description)}"/>
    <inv:itemId text="{ram:SpecifiedTradeProduct/ram:SellerAssignedID}"/>
    <inv:vatCategory text="{$settlement/ram:ApplicableTradeTax/ram:CategoryCode}"/>
    <inv:vatRate decimal="{$settlement/ram:ApplicableTradeTax/ram:RateApplicablePercent}"/>
    <!-- Of lines that share a number only the first has parts, so that none is reached twice. -->
    <xsl:if test="$id and key('parts', $id) and count(. | key('line', $id)[1]/..) = 1">
      <xsl:for-each select="key('parts', $id)/..">
        <inv:subLine><xsl:apply-templates select="." mode="line"/></inv:subLine>
      </xsl:for-each>
    </xsl:if>
  </xsl:template>
</xsl:stylesheet>
